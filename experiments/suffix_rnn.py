"""Stem and suffix, on the attentional RNN.

Song, Zhang, Zhang and Luo 2018, arXiv:1801.03615. Scores and costs are in docs/results.md.

    make train EXP=suffix_rnn DATA=my-corpus PAIR=en-ru EXTRA=stems
"""

from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize

from . import rnn, suffix


def experiment(data: Tokenize, size: Size) -> Experiment:
    return suffix.inflecting(rnn.experiment(data, size), data, "suffix_rnn")
