"""FlowSeq: a parallel decoder that reads a latent sequence drawn from a normalising flow.

Ma, Zhou, Li, Neubig and Hovy 2019, arXiv:1909.02480. Scores and costs are in docs/results.md.

    make train EXP=flowseq DATA=multi30k
"""

from natjax.heads.softmax import Softmax
from natjax.latents.flow import Flow, Posterior
from natjax.latents.length import Length
from natjax.layers.block import Block
from natjax.layers.flow import Prior
from natjax.layers.transformer import Stack
from natjax.models.model import Encoder, Model
from natjax.models.parallel import Parallel
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.search.parallel import Argmax, ImportanceWeighted, NoisyParallel

from . import transformer


def experiment(data: Tokenize, size: Size) -> Experiment:
    return Experiment(
        "flowseq",
        published(size) if size.is_published else compact(size),
        size.scheduled(data, longer=2.5 if size.is_toy else 1.4),
        {"argmax": Argmax(), "npd": NoisyParallel(), "iwd": ImportanceWeighted()},
        teacher=transformer.experiment(data, size),
        inherit=not size.is_published,
    )


def compact(size: Size) -> Model:
    """A narrow latent and a short flow, both resting on a draft that reads the source for them."""
    width = size.block.width
    draft, posterior, decoder = (size.stack(max(size.layers * n // 4, 1)) for n in (2, 1, 3))
    prior = Prior(Block(width // 2, width, 2), steps=(6, 2), head_size=4, reads_source=False)
    # At a weight of 1 a short run leaves z unused. The toy's translations are all equally likely,
    # so there z must carry more.
    kl_weight = 0.25 if size.is_toy else 0.6
    latent = Flow(
        Length(draft),
        Posterior(posterior),
        prior,
        8,
        auto_encoding=0.03,
        annealing=0.1,
        kl_weight=kl_weight,
    )
    return Model(size.encoder(), Parallel(decoder, Softmax(), latent))


def published(size: Size) -> Model:
    """The paper's WMT models, which are half as wide as the Transformers of the same names."""
    width, dropout = size.block.width // 2, 0.1
    block = Block(width, 1024, 8, dropout)
    prior = Prior(Block(width * 9 // 16, 2 * width, 8), steps=(48, 48, 16))
    latent = Flow(
        Length(multiple=4),
        Posterior(Stack(block, 4)),
        prior,
        width,
        auto_encoding=0.15,
        annealing=0.06,
    )
    return Model(Encoder(Stack(block, 6)), Parallel(Stack(block, 4), Softmax(), latent))
