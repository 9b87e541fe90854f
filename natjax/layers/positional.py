"""The decoder layer of Gu, Bradbury, Xiong, Li and Socher 2018, arXiv:1711.02281.

A slot may not attend to itself, and a second attention mixes the slots by position alone.
Departure: it is pre-norm and reads the encoder's top layer, like every other block here.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from natjax.layers.block import Block, dropout, rms_norm
from natjax.layers.embedding import sinusoids
from natjax.layers.products import dense
from natjax.spec import part
from natjax.structs import Params


@part
@dataclass(frozen=True)
class PositionalBlock(Block):
    mask_diagonal: bool = True

    def shapes(self, source_width: int | None) -> dict[str, tuple[int, ...]]:
        d = self.width
        own = {"position_qk": (d, 2 * d), "position_v": (d, d), "position_out": (d, d)}
        return super().shapes(source_width) | own | {"position_norm": (d,)}

    def mix(
        self, w: Params, x_NxTxD: jax.Array, visible_NxTxT: jax.Array, key: jax.Array | None
    ) -> jax.Array:
        keys = (None,) * 2 if key is None else jax.random.split(key)
        visible_NxTxT = self.without_diagonal(visible_NxTxT)
        x_NxTxD = super().mix(w, x_NxTxD, visible_NxTxT, keys[0])
        values = dense(rms_norm(x_NxTxD, w["position_norm"]), w["position_v"])
        mixed = self.weigh(self.by_position(w, visible_NxTxT), self.by_head(values))
        return x_NxTxD + dropout(dense(mixed, w["position_out"]), self.dropout, keys[1])

    def by_position(self, w: Params, visible_NxTxT: jax.Array) -> jax.Array:
        """Attention weights, [N, H, T, T], whose queries and keys are position encodings."""
        positions_1xTxD = sinusoids(visible_NxTxT.shape[-1], self.width)[None]
        queries, keys = jnp.split(dense(positions_1xTxD, w["position_qk"]), 2, -1)
        return jax.nn.softmax(self.logits(queries, self.by_head(keys), visible_NxTxT))

    def without_diagonal(self, visible_NxTxT: jax.Array) -> jax.Array:
        """A lone slot keeps itself in view, since it would otherwise attend to padding."""
        if not self.mask_diagonal:
            return visible_NxTxT
        others = visible_NxTxT & ~jnp.eye(visible_NxTxT.shape[-1], dtype=bool)
        return jnp.where(others.any(-1, keepdims=True), others, visible_NxTxT)
