"""Stem and suffix in one pass: all stems at once, and then all their endings.

The head of Song et al. 2018, arXiv:1801.03615, on a parallel decoder, which the paper does not try.
Scores and costs are in docs/results.md.

    make train EXP=suffix_nat DATA=my-corpus PAIR=en-ru EXTRA=stems
"""

from natjax.heads.suffix import StemSuffix
from natjax.latents.copy import Copy
from natjax.latents.length import Length
from natjax.models.model import Model
from natjax.models.parallel import Parallel
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.search.parallel import Argmax

from . import suffix, transformer


def experiment(data: Tokenize, size: Size) -> Experiment:
    latent = Length(copying=Copy(), counting=True)
    return transformer.student(
        data,
        size,
        "suffix_nat",
        Model(size.encoder(), Parallel(size.stack(), StemSuffix(), latent)),
        {"argmax": Argmax()},
        longer=2.5 if size.is_toy else 1.0,
        teacher=suffix.experiment(data, size),
    )
