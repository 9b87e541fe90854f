"""Fertility NAT: each source token is copied as often as it has tokens in the translation.

Gu, Bradbury, Xiong, Li and Socher 2018, arXiv:1711.02281. Scores and costs are in docs/results.md.

    make train EXP=fertility DATA=multi30k
"""

import dataclasses

from natjax.heads.softmax import Softmax
from natjax.latents.fertility import Fertility
from natjax.layers.positional import PositionalBlock
from natjax.layers.transformer import Stack
from natjax.models.model import Model
from natjax.models.parallel import Parallel
from natjax.pipeline.experiment import Experiment, Tuning
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.search.parallel import Argmax, Average, NoisyParallel
from natjax.training.objectives import TeacherApproval

from . import nat


def experiment(data: Tokenize, size: Size) -> Experiment:
    stack = Stack(PositionalBlock(**dataclasses.asdict(size.block)), size.layers)
    npd = NoisyParallel(lengths=1, samples=10, temperature=1.0)
    return dataclasses.replace(
        nat.experiment(data, size),
        label="fertility",
        model=Model(size.encoder(), Parallel(stack, Softmax(), Fertility())),
        schedule=size.scheduled(data, longer=2.5 if size.is_toy else 0.7),
        searches={"argmax": Argmax(), "average": Average(), "npd": npd},
        tuning=Tuning(TeacherApproval(), length=0.05, rate=0.1),
    )
