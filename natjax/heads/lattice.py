"""What CTC and the DA-Transformer share: a target's probability is a sum over paths."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from natjax.heads.base import Head
from natjax.layers.embedding import Embedding
from natjax.structs import PAD, Term, Terms


class Lattice(nn.Module, Head):
    """A subclass defines `fits`, `log_likelihood` and `align`."""

    def fits(self, target_NxT: jax.Array, mask_NxL: jax.Array) -> jax.Array:
        """Whether each row's slots are enough for its target."""
        raise NotImplementedError

    def log_likelihood(
        self, embedding: Embedding, states: jax.Array, target: jax.Array, mask: jax.Array
    ) -> jax.Array:
        """For each row. It is finite, and far below any real one, where the target does not fit."""
        raise NotImplementedError

    def terms(
        self, embedding: Embedding, states: jax.Array, target: jax.Array, mask: jax.Array
    ) -> Terms:
        real_N = target[:, 0] != PAD
        used_N = real_N & self.fits(target, mask)
        loss = -self.log_likelihood(embedding, states, target, mask).sum(where=used_N)
        return {
            "tokens": Term(loss, (used_N[:, None] & (target != PAD)).sum()),
            "too_long": Term((real_N & ~used_N).sum(dtype=loss.dtype), real_N.sum(), 0.0),
        }

    def score(
        self, embedding: Embedding, states: jax.Array, target: jax.Array, mask: jax.Array
    ) -> jax.Array:
        log_likelihood_N = self.log_likelihood(embedding, states, target, mask)
        return jnp.where(self.fits(target, mask), log_likelihood_N, -jnp.inf)

    def unrevealed(self, target: jax.Array, revealed: jax.Array) -> jax.Array:
        return target  # a path need not use the revealed slots


def emissions(embedding: Embedding, states_NxLxD: jax.Array, ids_NxT: jax.Array) -> jax.Array:
    """[N, L, T]: each slot's log-probability of each of these tokens."""
    logits = jnp.einsum("nld,ntd->nlt", states_NxLxD, embedding.table_VxD[ids_NxT])
    return logits - embedding.normaliser(states_NxLxD)[..., None]
