"""Characters in and out, with convolutions that shorten the source: a baseline for the suffixes.

Lee, Cho and Hofmann 2017, arXiv:1610.03017, with our Transformer in place of their GRUs. Scores and
costs are in docs/results.md.

    make train EXP=character DATA=multi30k
"""

from dataclasses import replace

from natjax.models.encoders import Convolutional
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Characters, Tokenize

from . import transformer


def experiment(data: Tokenize, size: Size) -> Experiment:
    plain = transformer.experiment(data, size)
    # A piece has about four characters. With these, it sees the others' sentences and batches.
    schedule = replace(plain.schedule, batch_tokens=4 * plain.schedule.batch_tokens)
    return replace(
        plain,
        label="character",
        model=plain.model.clone(encoder=Convolutional(size.stack())),
        schedule=schedule,
        text=Characters(data.corpus, data.vocabulary, 5 * data.max_length),
    )
