"""The autoregressive Transformer: the baseline, and every parallel model's teacher.

Vaswani et al. 2017, arXiv:1706.03762. Scores and costs are in docs/results.md.

    make train EXP=transformer DATA=multi30k
"""

from dataclasses import replace

from natjax.heads.softmax import Softmax
from natjax.models.left_to_right import LeftToRight
from natjax.models.model import Model
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Outside, Tokenize
from natjax.search.base import Search
from natjax.search.left_to_right import Beam, Greedy


def experiment(data: Tokenize, size: Size) -> Experiment:
    model = Model(size.encoder(), LeftToRight(size.stack(), Softmax()))
    return Experiment(
        "transformer",
        model,
        size.scheduled(data),
        {"beam": Beam(), "greedy": Greedy()},
        distill=False,
    )


def student(
    data: Tokenize,
    size: Size,
    label: str,
    model: Model,
    searches: dict[str, Search],
    longer: float,
    teacher: Experiment | None = None,
) -> Experiment:
    """A model that starts from a teacher's weights and learns its translations.

    It trains on `longer` times as many sentences as the Transformer, which is the default teacher.
    """
    # On a small corpus a student soon knows the teacher's translations by heart.
    is_small = data.corpus.size < 200_000 and not data.corpus.is_toy
    spliced = 4 if is_small and not Outside.file_in(data) else 0
    schedule = size.scheduled(data, longer)
    return Experiment(
        label,
        model.clone(sampled_softmax=True),
        replace(schedule, epochs=schedule.epochs / (1 + spliced)),
        searches,
        teacher=teacher or experiment(data, size),
        inherit=True,
        inherit_decoder=True,
        spliced=spliced,
        text=teacher.text if teacher else None,
    )
