"""The autoregressive Transformer: the baseline, and every parallel model's teacher.

Vaswani et al. 2017, arXiv:1706.03762. Scores and costs are in docs/results.md.

    make train EXP=transformer DATA=multi30k
"""

from natjax.heads.softmax import Softmax
from natjax.models.left_to_right import LeftToRight
from natjax.models.model import Model
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.search.left_to_right import Beam, Greedy


def experiment(data: Tokenize, size: Size) -> Experiment:
    model = Model(size.encoder(), LeftToRight(size.stack(), Softmax()))
    return Experiment(
        "transformer", model, size.scheduled(data), {"beam": Beam(), "greedy": Greedy()}
    )
