"""`fast` beside its teacher in short runs, for a first look at a new corpus.

The teacher sees half its usual number of pairs, and `fast` a third of its own, with none spliced.

    make sweep EXP=brief DATA=my-corpus PAIR=de-en
"""

from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.sweeps.sweep import Entry


def sweep(data: Tokenize, size: Size) -> list[Entry]:
    half = f"size.examples={size.examples // 2}"
    student = [half, "spliced=0", f"schedule.epochs={size.scheduled(data, 0.7).epochs}"]
    return [
        Entry("transformer", [half], label="transformer"),
        Entry("fast", student, label="fast", against="transformer"),
    ]
