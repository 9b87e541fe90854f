"""The one table that source, target and output layer share, and sinusoidal positions."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from natjax.layers.products import against_rows
from natjax.structs import EOS


class Embedding(NamedTuple):
    table_VxD: jax.Array
    output_VxD: jax.Array  # the same table, in the precision of the products
    # Where the output layer is only a sample: each row's id, and how many pieces it stands for.
    ids_V: jax.Array | None = None
    share_V: jax.Array | None = None

    def tokens(self, ids: jax.Array) -> jax.Array:
        return self.table_VxD[ids] * self.table_VxD.shape[1] ** 0.5

    def sequence(self, ids_NxT: jax.Array) -> jax.Array:
        return self.tokens(ids_NxT) + sinusoids(ids_NxT.shape[1], self.table_VxD.shape[1])

    def logits(self, states: jax.Array) -> jax.Array:
        return against_rows(states, self.output_VxD)

    def normaliser(self, states: jax.Array) -> jax.Array:
        logits = self.logits(states)
        return jax.nn.logsumexp(
            logits if self.share_V is None else logits + jnp.log(self.share_V), -1
        )

    def top(self, logits: jax.Array, count: int = 1) -> tuple[jax.Array, jax.Array]:
        """The highest logits and their ids."""
        # On a CPU top_k is a vectorised library call, and argmax a scalar loop.
        values, columns = jax.lax.top_k(logits, count)
        return values, columns if self.ids_V is None else self.ids_V[columns]

    def sampled(self, target: jax.Array, key: jax.Array, spare: int = 256) -> "Embedding":
        """An output layer of the target's pieces and a sample of the rest (Jean et al. 2015).

        It has a row for each slot of `target` and `spare` more. The special ids keep their rows.
        """
        pieces, rows = len(self.table_VxD), target.size + spare
        if rows >= pieces:
            return self
        needed_V = (jnp.arange(pieces) <= EOS).at[target].set(True)
        ids = jax.lax.top_k(needed_V + jax.random.uniform(key, (pieces,)), rows)[1].sort()
        share = jnp.where(needed_V[ids], 1, (pieces - needed_V.sum()) / (rows - needed_V.sum()))
        return Embedding(self.table_VxD, self.output_VxD[ids], ids, share)


def sinusoids(length: int, width: int) -> jax.Array:
    """Position encodings, [length, width]: the sines and then the cosines."""
    angles = np.arange(length)[:, None] * 10_000 ** (-np.arange(0, width, 2) / width)
    return jnp.asarray(np.concatenate([np.sin(angles), np.cos(angles)], -1), jnp.float32)
