"""Hint-based training: a one-pass model that also learns from its teacher's states and attention.

Li, Lin, He, Tian, Qin, Wang and Liu 2019, arXiv:1909.06708. Scores and costs are in
docs/results.md.

    make train EXP=hints DATA=multi30k
"""

from dataclasses import replace

from natjax.heads.softmax import Softmax
from natjax.latents.copy import Copy
from natjax.latents.length import Length
from natjax.models.model import Model
from natjax.models.parallel import Parallel
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.search.parallel import Argmax, NoisyParallel
from natjax.training.guidance import Hints

from . import transformer


def experiment(data: Tokenize, size: Size) -> Experiment:
    latent = Length(copying=Copy(temperature=0.3), counting=True)
    plain = transformer.student(
        data,
        size,
        "hints",
        Model(size.encoder(), Parallel(size.stack(), Softmax(), latent)),
        {"argmax": Argmax(), "rescore": rescoring(size, 9)},
        longer=2.5 if size.is_toy else 1.5,
    )
    return replace(plain, objective=Hints())


def rescoring(size: Size, lengths: int) -> NoisyParallel:
    # A short run repeats itself, and merging that leaves its candidates short.
    return NoisyParallel(lengths, 1, length_penalty=1 if size.is_published else 2, merge=True)
