"""mRASP: one model for many directions, trained with words swapped for their translations.

Lin, Pan, Wang, Qiu, Feng, Zhou and Li 2020, arXiv:2010.03142. Scores and costs are in
docs/results.md.

    make train EXP=mrasp DATA=multi30k PAIR=de-fr ARGS="--set text.pairs=en-de,en-fr"
"""

from dataclasses import replace

from natjax.models.encoders import Multilingual
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Directions, Tokenize

from . import transformer


def experiment(data: Tokenize, size: Size) -> Experiment:
    plain = transformer.experiment(data, size)
    return replace(
        plain,
        label="mrasp",
        model=plain.model.clone(encoder=Multilingual(size.stack())),
        schedule=size.by_steps(),
        text=Directions(data.corpus, data.vocabulary, data.max_length),
    )
