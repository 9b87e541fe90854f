"""SynST: a short parse of the translation is written first, and then all its words at once.

Akoury, Krishna and Iyyer 2019, arXiv:1906.02780. Scores and costs are in docs/results.md.

    make train EXP=synst DATA=multi30k
"""

import dataclasses

from natjax.data.chunking import Chunker
from natjax.heads.softmax import Softmax
from natjax.latents.chunks import Chunks
from natjax.latents.copy import Copy
from natjax.models.model import Model
from natjax.models.parallel import Parallel
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.search.parallel import Argmax, NoisyParallel

from . import nat


def experiment(data: Tokenize, size: Size) -> Experiment:
    # The paper's limit is 6. In a short run on real text, the sizes of such chunks are not learned.
    chunker = Chunker(limit=3 if size.label in ("tiny", "small") else 6)
    latent = Chunks(size.stack(1), chunker, copying=Copy(), counting=True)
    return dataclasses.replace(
        nat.experiment(data, size),
        label="synst",
        model=Model(size.encoder(), Parallel(size.stack(), Softmax(), latent)),
        schedule=size.scheduled(data, longer=2.5 if size.is_toy else 0.7),
        searches={"argmax": Argmax(), "rescore": NoisyParallel(lengths=4, samples=1)},
    )
