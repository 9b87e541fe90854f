"""What each latent variable buys: length alone, fertilities, chunks and a flow.

The four students share a tokenizer, a teacher, its translations and its encoder to start from, and
train for as many epochs. On the toy corpus they learn the raw targets instead, where a source has
several right translations and only a latent can keep them apart.

    make sweep EXP=latents DATA=multi30k
"""

from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.sweeps.sweep import Entry

from .. import fertility


def sweep(data: Tokenize, size: Size) -> list[Entry]:
    terms = [f"schedule.epochs={fertility.experiment(data, size).schedule.epochs}"]
    if data.corpus.is_toy:
        terms += ["distill=false", "inherit=false"]
    students = ["nat", "fertility", "synst", "flowseq"]
    return [Entry("transformer"), *(Entry(name, terms, label=name) for name in students)]
