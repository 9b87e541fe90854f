"""Four ways to teach a parallel model word order, beside `nat` with as many updates.

The baseline has their start from the teacher, their distilled text and their encoder states in
its slots. The soft copy of `hints` and `imitation` counts as part of their method.

    make sweep EXP=sequence DATA=multi30k
"""

from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.sweeps.sweep import Entry

from .. import hints


def sweep(data: Tokenize, size: Size) -> list[Entry]:
    theirs = hints.experiment(data, size)
    length = f"schedule.epochs={theirs.schedule.epochs}"
    terms = [
        length,
        f"spliced={theirs.spliced}",
        "inherit_decoder=true",
        "model.sampled_softmax=true",
    ]
    return [
        Entry("transformer"),
        Entry("nat", [*terms, "model.decoder.latent.counting=true"], label="nat"),
        Entry("hints", against="nat"),
        Entry("imitation", [length], label="imitation", against="nat"),  # by default it is longer
        Entry("reinforce", against="nat"),
        Entry("fs_decoder", against="nat"),
    ]
