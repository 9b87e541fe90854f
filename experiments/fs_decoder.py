"""The FS-decoder: all layers but the top one run once, and only that one writes left to right.

Shao, Feng, Zhang, Meng, Chen and Zhou 2019, arXiv:1906.09444. Scores and costs are in
docs/results.md.

    make train EXP=fs_decoder DATA=multi30k
"""

from natjax.heads.softmax import Softmax
from natjax.latents.copy import Copy
from natjax.latents.length import Length
from natjax.models.fused import Fused
from natjax.models.model import Model
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize

from . import transformer


def experiment(data: Tokenize, size: Size) -> Experiment:
    bottom = size.stack(max(size.layers - 1, 1))
    decoder = Fused(size.stack(1), Softmax(), bottom, Length(copying=Copy(), counting=True))
    return transformer.student(
        data,
        size,
        "fs_decoder",
        Model(size.encoder(), decoder),
        transformer.experiment(data, size).searches,
        longer=2.5 if size.is_toy else 1.5,
    )
