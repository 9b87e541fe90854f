"""What distillation buys: each student on the raw targets and on the teacher's translations.

make sweep EXP=distillation DATA=multi30k
"""

from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.sweeps.sweep import Entry


def sweep(data: Tokenize, size: Size) -> list[Entry]:
    return [
        Entry("transformer"),
        *(
            Entry(name, settings, label=f"{name}, {targets}")
            for name in ("nat", "fertility", "flowseq")
            for targets, settings in [("raw", ["distill=false"]), ("distilled", [])]
        ),
    ]
