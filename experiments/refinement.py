"""Iterative refinement: a first draft in one pass, and a second decoder that keeps rewriting it.

Lee, Mansimov and Cho 2018, arXiv:1802.06901. Scores and costs are in docs/results.md.

    make train EXP=refinement DATA=multi30k
"""

from natjax.heads.softmax import Softmax
from natjax.latents.length import Length
from natjax.models.model import Model
from natjax.models.refining import Refining
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.search.base import Search
from natjax.search.iterative import Refine

from . import transformer


def experiment(data: Tokenize, size: Size) -> Experiment:
    decoder = Refining(size.stack(), Softmax(), Length(counting=True), size.stack())
    if not size.is_published:
        half = max(size.layers // 2, 1)
        decoder = decoder.clone(
            stack=size.stack(half), refiner=size.stack(half), corruption=(0.37, 0.2)
        )
    searches: dict[str, Search] = {"refine": Refine(), "adaptive": Refine(adaptive=True)}
    if size.label in ("tiny", "small"):
        # After a short run, merging repeats takes about a twelfth of the pieces.
        searches = {
            "refine": Refine(lengths=5, length_bonus=0.03, spare=0.08),
            "adaptive": Refine(adaptive=True, spare=0.08),
        }
    return transformer.student(
        data,
        size,
        "refinement",
        Model(size.encoder(), decoder),
        searches,
        longer=2.5 if size.is_toy else 1.0,
    )
