"""Plain one-pass translation: predict a length, copy the source onto it, and fill every slot.

The baseline of Gu et al. 2018, arXiv:1711.02281. Scores and costs are in docs/results.md.

    make train EXP=nat DATA=multi30k
    make train EXP=nat DATA=multi30k ARGS="--set model.decoder.latent.copying.temperature=0.3"
"""

from natjax.heads.softmax import Softmax
from natjax.latents.copy import Copy
from natjax.latents.length import Length
from natjax.models.model import Model
from natjax.models.parallel import Parallel
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.search.parallel import Argmax, Collapsed, LengthBeam, NoisyParallel

from . import transformer


def experiment(data: Tokenize, size: Size) -> Experiment:
    latent = Length(copying=Copy())
    return Experiment(
        "nat",
        Model(size.encoder(), Parallel(size.stack(), Softmax(), latent)),
        size.scheduled(data, longer=2.5 if size.is_toy else 1.1),
        {
            "argmax": Argmax(),
            "collapsed": Collapsed(),
            "lengths": LengthBeam(),
            "rescore": NoisyParallel(samples=1),
        },
        teacher=transformer.experiment(data, size),
        inherit=True,
    )
