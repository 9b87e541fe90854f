"""The FS-decoder: parallel bottom layers, a fusion layer and an autoregressive top.

Shao, Feng, Zhang, Meng, Chen and Zhou 2019, arXiv:1906.09444. The fusion's formula could not be
checked against the paper. Departures: the bottom gets the predicted length in training too, so the
top learns not to trust it; and positions are added again after the fusion.
"""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from natjax.latents.length import Length
from natjax.layers.embedding import Embedding, sinusoids
from natjax.layers.transformer import Stack
from natjax.models.left_to_right import LeftToRight, Read
from natjax.spec import part
from natjax.structs import Batch, Facts, Output, Source, for_candidates


@part
class Fused(LeftToRight):
    """`stack` is the top. It reads ReLU(W·H_t + U·E[y_t-1]), and H is zero past its end."""

    bottom: Stack
    latent: Length
    room: float = 1.5  # the most slots for each source token; training fits it to the corpus

    def setup(self) -> None:
        shape, start = (self.stack.block.width,) * 2, nn.initializers.lecun_normal()
        self.from_bottom = self.param("from_bottom", start, shape)
        self.from_token = self.param("from_token", start, shape)

    @nn.nowrap
    def fitted(self, facts: Facts) -> "Fused":
        return self.clone(latent=self.latent.fitted(facts), room=math.ceil(facts.ratio * 4) / 4)

    def __call__(
        self, embedding: Embedding, source: Source, batch: Batch, progress: jax.Array
    ) -> Output:
        length = self.latent.observe(embedding, source, batch, self.make_rng("noise"), progress)
        return super().__call__(embedding, source, batch, progress)._replace(terms=length.terms)

    def reading(self, embedding: Embedding, source: Source, length: int) -> Read:
        most_B = jnp.ceil(self.room * source.length_B).astype(int)
        slots_B = jnp.minimum(self.latent.propose(source, 1).length_BxK[:, 0], most_B)
        width = math.ceil(self.room * source.ids_BxS.shape[1])
        inputs, mask_BxL, _ = self.latent.slots(embedding, source, slots_B, width)
        bottom_BxLxD = self.bottom(inputs, mask_BxL[:, None], source) @ self.from_bottom
        # One slot more, of zeros, for every position past the end.
        bottom_BxLxD = jnp.pad(bottom_BxLxD * mask_BxL[..., None], [(0, 0), (0, 1), (0, 0)])
        positions_TxD, from_token = sinusoids(length, len(self.from_token)), self.from_token

        def fuse(ids_NxT: jax.Array, position_NxT: jax.Array) -> jax.Array:
            sentence_Nx1 = for_candidates(jnp.arange(len(mask_BxL)), len(ids_NxT))[:, None]
            below_NxTxD = bottom_BxLxD[sentence_Nx1, jnp.minimum(position_NxT, width)]
            fused_NxTxD = jax.nn.relu(below_NxTxD + embedding.tokens(ids_NxT) @ from_token)
            return fused_NxTxD + positions_TxD[position_NxT]

        return fuse
