"""FlowSeq without its latent: the same draft and decoder, told only the target's length.

An experiment file of your own runs by its path:

    natjax train examples/no_latent.py
"""

import dataclasses

from natjax.experiments import flowseq
from natjax.pipeline.experiment import Experiment
from natjax.search.parallel import Argmax


def experiment(data, size):
    full = flowseq.experiment(data, size)
    decoder = dataclasses.replace(full.model.decoder, latent=full.model.decoder.latent.length)
    model = dataclasses.replace(full.model, decoder=decoder)
    return Experiment("no_latent", model, full.schedule, {"argmax": Argmax()})
