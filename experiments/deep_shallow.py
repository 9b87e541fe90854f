"""A deep encoder and a one-layer autoregressive decoder: the baseline for speed.

Kasai, Pappas, Peng, Cross and Smith 2021, arXiv:2006.10369. Scores and costs are in
docs/results.md.

    make train EXP=deep_shallow DATA=multi30k
"""

import dataclasses

from natjax.heads.softmax import Softmax
from natjax.models.left_to_right import LeftToRight
from natjax.models.model import Encoder, Model
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize

from . import transformer


def experiment(data: Tokenize, size: Size) -> Experiment:
    teacher = transformer.experiment(data, size)
    encoder, decoder = Encoder(size.stack(2 * size.layers)), LeftToRight(size.stack(1), Softmax())
    return dataclasses.replace(
        teacher,
        label="deep_shallow",
        model=Model(encoder, decoder, sampled_softmax=True),
        schedule=size.scheduled(data, longer=1.5 if size.label == "toy" else 0.5),
        teacher=teacher,
        inherit=True,
        inherit_decoder=True,
    )
