"""What distillation buys: each student on the raw targets and on the teacher's translations.

make sweep EXP=distillation DATA=multi30k
"""

from natjax.data.alignment import Aligner
from natjax.data.folders import brought
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.sweeps.sweep import Entry


def sweep(data: Tokenize, size: Size) -> list[Entry]:
    # The user's own alignments rule out distillation.
    has_links = brought(data.corpus, Aligner().file_name(data.corpus.pair))
    students = ["nat", "flowseq"] if has_links else ["nat", "fertility", "flowseq"]
    return [
        Entry("transformer"),
        *(
            Entry(name, settings, label=f"{name}, {targets}")
            for name in students
            for targets, settings in [("raw", ["distill=false"]), ("distilled", [])]
        ),
    ]
