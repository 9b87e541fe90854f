"""A deep encoder and a one-layer autoregressive decoder: the baseline for speed.

Kasai, Pappas, Peng, Cross and Smith 2021, arXiv:2006.10369. Scores and costs are in
docs/results.md.

    make train EXP=deep_shallow DATA=multi30k
"""

from natjax.heads.softmax import Softmax
from natjax.models.left_to_right import LeftToRight
from natjax.models.model import Encoder, Model
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize

from . import transformer


def experiment(data: Tokenize, size: Size) -> Experiment:
    model = Model(Encoder(size.stack(2 * size.layers)), LeftToRight(size.stack(1), Softmax()))
    searches, longer = (
        transformer.experiment(data, size).searches,
        1.5 if size.is_toy else 1.0,
    )
    return transformer.student(data, size, "deep_shallow", model, searches, longer)
