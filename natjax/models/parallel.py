"""The non-causal decoder: it fills every slot of a latent's canvas at once."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from natjax.data.tagger import Tagger
from natjax.latents.base import Latent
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
        inferred = self.latent.observe(embedding, source, batch, self.make_rng("noise"), progress)
        return Output(self.states(inferred.canvas, source), inferred.target_NxT, inferred.terms)

    def states(self, canvas: Canvas, source: Source) -> jax.Array:
        """A state for each token of the canvas."""
        states = self.stack(canvas.inputs_NxTxD, canvas.mask_NxT[:, None], source)
        if canvas.slot_NxT is None:
            return states
        return jnp.take_along_axis(states, canvas.slot_NxT[..., None], 1)

    def score(
        self, embedding: Embedding, source: Source, target_NxT: jax.Array, draws: int = 4
    ) -> jax.Array:
        """The importance-weighted estimate of log p(y|x), from `draws` posterior samples."""

        def log_weight(decoder: Parallel, key: jax.Array) -> jax.Array:
            inferred = decoder.latent.infer(embedding, source, target_NxT, key, 1.0)
            states = decoder.states(inferred.canvas, source)
            return (
                decoder.head.score(embedding, states, inferred.target_NxT) + inferred.log_weight_N
            )

        # Only what depends on the key is mapped, so the posterior runs once for all draws.
        each_draw = nn.vmap(log_weight, variable_axes={"params": None})
        log_weights = each_draw(self, jax.random.split(jax.random.key(0), draws))
        return jax.nn.logsumexp(log_weights, 0) - math.log(draws)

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
