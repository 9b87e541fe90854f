"""The non-causal decoder: it fills every slot of a latent's canvas at once."""

import math

import flax.linen as nn
import jax

from natjax.data.tagger import Tagger
from natjax.errors import require
from natjax.heads.lattice import Lattice
from natjax.latents.base import Latent
from natjax.latents.upsample import Upsample
from natjax.layers.embedding import Embedding
from natjax.models.model import Decoder
from natjax.spec import part
from natjax.structs import Batch, Canvas, Facts, Output, Source


@part
class Parallel(Decoder):
    latent: Latent

    def __call__(
        self, embedding: Embedding, source: Source, batch: Batch, progress: jax.Array
    ) -> Output:
        key = self.make_rng("noise")
        canvas, target, terms, _ = self.latent.observe(embedding, source, batch, key, progress)
        return Output(self.states(canvas, source), target, terms, canvas.written_NxT)

    def states(self, canvas: Canvas, source: Source) -> jax.Array:
        """A state for each token of the canvas."""
        return canvas.at_tokens(self.stack(canvas.inputs_NxTxD, canvas.mask_NxT[:, None], source))

    def score(
        self, embedding: Embedding, source: Source, target_NxT: jax.Array, draws: int = 4
    ) -> jax.Array:
        """The importance-weighted estimate of log p(y|x), from `draws` posterior samples."""

        def log_weight(decoder: Parallel, key: jax.Array) -> jax.Array:
            canvas, target, _, log_weight_N = decoder.latent.infer(
                embedding, source, target_NxT, key, 1.0
            )
            states = decoder.states(canvas, source)
            return decoder.head.score(embedding, states, target, canvas.written_NxT) + log_weight_N

        # Only what depends on the key is mapped, so the posterior runs once for all draws.
        each_draw = nn.vmap(log_weight, variable_axes={"params": None})
        log_weights = each_draw(self, jax.random.split(jax.random.key(0), draws))
        return jax.nn.logsumexp(log_weights, 0) - math.log(draws)

    @nn.nowrap
    def check(self) -> None:
        require(
            isinstance(self.head, Lattice) == isinstance(self.latent, Upsample),
            f"The head {type(self.head).__name__} does not fit the latent "
            f"{type(self.latent).__name__}: Ctc and Dag go with Upsample, and only they do.",
        )

    @nn.nowrap
    def warm_up(self) -> tuple[Decoder, float] | None:
        simpler = self.latent.warm_up()
        return simpler and (self.clone(latent=simpler[0]), simpler[1])

    @property
    def tagger(self) -> Tagger | None:
        return self.latent.tagger

    @nn.nowrap
    def fitted(self, facts: Facts) -> Decoder:
        return self.clone(latent=self.latent.fitted(facts))

    @property
    def multiple(self) -> int:
        return self.latent.width_multiple

    @property
    def upsampling(self) -> float:
        return self.latent.factor if isinstance(self.latent, Upsample) else 1
