"""The same recipes on WMT16 English-Romanian.

The corpus is a seventh the size of WMT14's, so the runs are shorter and have more dropout.

    natjax sweep wmt16
"""

from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.sweeps.sweep import Entry

from .wmt14 import recipes

DEFAULTS = {"data": "tfds:wmt16_translate/ro-en", "pair": "en-ro", "size": "base"}


def sweep(data: Tokenize, size: Size) -> list[Entry]:
    return recipes(steps=30_000, dropout=0.3)
