"""The one table that source, target and output layer share, and sinusoidal positions."""

from typing import Any

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np

from natjax.data.shortlist import Shortlist
from natjax.layers.products import against_own_rows, against_rows
from natjax.structs import EOS, IMPOSSIBLE, highest


class Embedding(flax.struct.PyTreeNode):
    table_VxD: jax.Array
    output_VxD: Any  # the same table, in the precision of the products
    # Where the output layer is only a sample: each row's id, and how many pieces it stands for.
    ids_V: jax.Array | None = None
    share_V: jax.Array | None = None

    def tokens(self, ids: jax.Array) -> jax.Array:
        """Of a token with a suffix, only the stem is read."""
        return self.table_VxD[ids % len(self.table_VxD)] * self.table_VxD.shape[1] ** 0.5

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
        values, columns = highest(logits, count)
        return values, self.ids(columns)

    def ids(self, columns: jax.Array) -> jax.Array:
        """The pieces in these columns of the logits. The special ids are their own columns."""
        return columns if self.ids_V is None else self.ids_V[columns]

    def sampled(self, target: jax.Array, key: jax.Array, spare: int = 256) -> "Embedding":
        """An output layer of the target's pieces and a sample of the rest (Jean et al. 2015).

        It has a row for each slot of `target` and `spare` more. The special ids keep their rows.
        """
        pieces, rows = len(self.table_VxD), target.size + spare
        if rows >= pieces:
            return self
        needed_V = (jnp.arange(pieces) <= EOS).at[target % pieces].set(True)
        ids = jax.lax.top_k(needed_V + jax.random.uniform(key, (pieces,)), rows)[1].sort()
        share = jnp.where(needed_V[ids], 1, (pieces - needed_V.sum()) / (rows - needed_V.sum()))
        return Embedding(self.table_VxD, self.output_VxD[ids], ids, share)


class Shortlisted(Embedding):
    """An output layer of each sentence's own likely pieces. `ids_V` has a row for each."""

    is_first_BxV: Any = None  # a piece can be listed twice, and counts only once

    @classmethod
    def of(cls, whole: Embedding, shortlist: Shortlist, source_BxS: jax.Array) -> "Shortlisted":
        rows_Bx1 = jnp.arange(len(source_BxS))[:, None]
        frequent_BxF = jnp.tile(shortlist.frequent_F, (len(source_BxS), 1))
        lexical_BxC = shortlist.lexical_VxC[source_BxS].reshape(len(source_BxS), -1)
        ids_BxV = jnp.hstack([frequent_BxF, lexical_BxC])
        column_V = jnp.arange(ids_BxV.shape[1])
        first = jnp.full((len(source_BxS), len(whole.table_VxD)), len(column_V))
        is_first_BxV = first.at[rows_Bx1, ids_BxV].min(column_V)[rows_Bx1, ids_BxV] == column_V
        return cls(whole.table_VxD, whole.output_VxD, ids_BxV, is_first_BxV=is_first_BxV)

    def logits(self, states: jax.Array) -> jax.Array:
        assert self.ids_V is not None
        by_sentence = states.reshape(len(self.ids_V), -1, states.shape[-1])
        logits = against_own_rows(by_sentence, self.output_VxD, self.ids_V)
        logits = jnp.where(self.is_first_BxV[:, None], logits, IMPOSSIBLE)
        return logits.reshape(*states.shape[:-1], -1)

    def ids(self, columns: jax.Array) -> jax.Array:
        assert self.ids_V is not None
        by_sentence = columns.reshape(len(self.ids_V), -1)
        return jnp.take_along_axis(self.ids_V, by_sentence, 1).reshape(columns.shape)


def sinusoids(length: int, width: int) -> jax.Array:
    """Position encodings, [length, width]: the sines and then the cosines."""
    angles = np.arange(length)[:, None] * 10_000 ** (-np.arange(0, width, 2) / width)
    return jnp.asarray(np.concatenate([np.sin(angles), np.cos(angles)], -1), jnp.float32)
