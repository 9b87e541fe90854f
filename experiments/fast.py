"""The fast translator: CTC on a deep encoder and a shallow decoder, in one pass with no teacher.

Scores and costs are in docs/results.md.

    make train EXP=fast DATA=multi30k
"""

from dataclasses import replace

from natjax.models.model import Encoder
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.search.lattice import BestLabels

from . import ctc, transformer


def experiment(data: Tokenize, size: Size) -> Experiment:
    plain, moved = ctc.experiment(data, size), size.layers // 2
    # An encoder layer has two thirds of a decoder layer's weights, and half as many slots to run.
    model = plain.model.clone(
        encoder=Encoder(size.stack(size.layers + moved)),
        decoder=plain.model.decoder.clone(stack=size.stack(size.layers - moved)),
    )
    longer = 1.5 if size.is_toy else 2.0
    student = transformer.student(data, size, "fast", model, {"argmax": BestLabels()}, longer)
    return replace(student, tuning=plain.tuning)
