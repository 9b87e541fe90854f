"""Reinforce-NAT: a one-pass model fine-tuned on the GLEU of the sentences that it draws.

Shao, Feng, Zhang, Meng, Chen and Zhou 2019, arXiv:1906.09444. Scores and costs are in
docs/results.md.

    make train EXP=reinforce DATA=multi30k
    make train EXP=reinforce DATA=multi30k ARGS="--set tuning.objective.plain=true"
"""

from dataclasses import replace

from natjax.heads.softmax import Softmax
from natjax.latents.copy import Copy
from natjax.latents.length import Length
from natjax.models.model import Model
from natjax.models.parallel import Parallel
from natjax.pipeline.experiment import Experiment, Tuning
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.search.parallel import Argmax, Collapsed
from natjax.training.reinforce import Reinforce

from . import transformer


def experiment(data: Tokenize, size: Size) -> Experiment:
    latent, tuning = Length(copying=Copy(), counting=True), Tuning(Reinforce(), 0.25, rate=0.1)
    plain = transformer.student(
        data,
        size,
        "reinforce",
        Model(size.encoder(), Parallel(size.stack(), Softmax(), latent)),
        {"argmax": Argmax(), "collapsed": Collapsed()},
        longer=2.5 if size.is_toy else 1.5,
    )
    # Both stages together are as long as the other one-pass models' one.
    schedule = replace(plain.schedule, epochs=plain.schedule.epochs / (1 + tuning.length))
    return replace(plain, schedule=schedule, tuning=tuning)
