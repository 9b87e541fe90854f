"""Stems and suffixes against pieces and characters, for a target with many word forms.

All see the same pairs equally often, and the models of pieces and of stems have as many of them.

    make sweep EXP=morphology DATA=my-corpus PAIR=en-ru EXTRA=stems
"""

from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.sweeps.sweep import Entry


def sweep(data: Tokenize, size: Size) -> list[Entry]:
    return [
        Entry("transformer"),
        Entry("suffix", against="transformer"),
        Entry("rnn"),
        Entry("suffix_rnn", against="rnn"),
        Entry("character", against="transformer"),
    ]
