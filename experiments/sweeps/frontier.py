"""Quality against speed for the systems that one might deploy, the Transformer among them.

make sweep EXP=frontier DATA=multi30k
"""

from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.sweeps.sweep import Entry


def sweep(data: Tokenize, size: Size) -> list[Entry]:
    names = "transformer deep_shallow speculative refinement cmlm ctc dag fast"
    return [Entry(name) for name in names.split()]
