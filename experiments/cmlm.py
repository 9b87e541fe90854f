"""Mask-Predict: write every token at once, then write the least certain ones again.

Ghazvininejad, Levy, Liu and Zettlemoyer 2019, arXiv:1904.09324. Scores and costs are in
docs/results.md.

    make train EXP=cmlm DATA=multi30k
"""

from natjax.heads.softmax import Softmax
from natjax.latents.length import Length
from natjax.models.model import Model
from natjax.models.revealing import Masked
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.search.iterative import MaskPredict

from . import transformer


def experiment(data: Tokenize, size: Size) -> Experiment:
    return transformer.student(
        data,
        size,
        "cmlm",
        Model(size.encoder(), Masked(size.stack(), Softmax(), Length(counting=True))),
        {
            "mask_predict": MaskPredict(merge=True, length_bonus=0.005),
            "short": MaskPredict(iterations=4, lengths=1, merge=True),
        },
        longer=2.5 if size.is_toy else 1.5,
    )
