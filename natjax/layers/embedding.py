"""The one table that source, target and output layer share, and sinusoidal positions."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from natjax.layers.products import dense


class Embedding(NamedTuple):
    table_VxD: jax.Array
    output_VxD: jax.Array  # the same table, in the precision of the products

    def tokens(self, ids: jax.Array) -> jax.Array:
        return self.table_VxD[ids] * self.table_VxD.shape[1] ** 0.5

    def sequence(self, ids_NxT: jax.Array) -> jax.Array:
        return self.tokens(ids_NxT) + sinusoids(ids_NxT.shape[1], self.table_VxD.shape[1])

    def logits(self, states: jax.Array) -> jax.Array:
        return dense(states, self.output_VxD.T)


def sinusoids(length: int, width: int) -> jax.Array:
    """Position encodings, [length, width]: the sines and then the cosines."""
    angles = np.arange(length)[:, None] * 10_000 ** (-np.arange(0, width, 2) / width)
    return jnp.asarray(np.concatenate([np.sin(angles), np.cos(angles)], -1), jnp.float32)
