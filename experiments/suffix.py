"""Stem and suffix: each step of the Transformer writes a stem, and then its ending.

Song, Zhang, Zhang and Luo 2018, arXiv:1801.03615. Scores and costs are in docs/results.md.

    make train EXP=suffix DATA=my-corpus PAIR=en-ru EXTRA=stems
"""

from dataclasses import replace

from natjax.heads.suffix import StemSuffix
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Stems, Tokenize

from . import transformer


def experiment(data: Tokenize, size: Size) -> Experiment:
    return inflecting(transformer.experiment(data, size), data, "suffix")


def inflecting(plain: Experiment, data: Tokenize, label: str) -> Experiment:
    model = plain.model.clone(decoder=plain.model.decoder.clone(head=StemSuffix()))
    text = Stems(data.corpus, data.vocabulary, data.max_length)
    return replace(plain, label=label, model=model, text=text)
