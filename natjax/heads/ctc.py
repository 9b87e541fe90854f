"""Connectionist temporal classification for translation.

Libovický and Helcl 2018, arXiv:1811.04719; Saharia, Chan, Saxena and Norouzi 2020,
arXiv:2004.07437. A slot writes a token or a blank. Runs are merged, and then blanks are dropped.
"""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from natjax.heads.base import Alignment
from natjax.heads.lattice import Lattice, emissions
from natjax.layers.embedding import Embedding
from natjax.spec import part
from natjax.structs import BLANK, EOS, IMPOSSIBLE, PAD, differs_from_last

Combine = Callable[[jax.Array, jax.Array], jax.Array]


@part
class Ctc(Lattice):
    def setup(self) -> None:
        # Taken off the blank's logit in decoding. No loss reads it: it is calibrated.
        self.length_bias = self.param("length_bias", nn.initializers.zeros, 1)

    def fits(self, target_NxT: jax.Array, mask_NxL: jax.Array) -> jax.Array:
        slots_NxT = jnp.where(differs_from_last(target_NxT), 1, 2)
        return slots_NxT.sum(-1, where=target_NxT > EOS) <= mask_NxL.sum(-1)

    def log_likelihood(
        self, embedding: Embedding, states: jax.Array, target: jax.Array, mask: jax.Array
    ) -> jax.Array:
        return over_alignments(_emissions(embedding, states, target), target, mask, jnp.logaddexp)

    def align(
        self, embedding: Embedding, states: jax.Array, target: jax.Array, mask: jax.Array
    ) -> Alignment:
        reference = best_alignment(_emissions(embedding, states, target), target, mask)
        return Alignment(reference, embedding.top(embedding.logits(states))[1][..., 0])

    def best(
        self, embedding: Embedding, states: jax.Array, count: int, length_bias: float
    ) -> tuple[jax.Array, jax.Array]:
        """Each slot's `count` likeliest labels, and their log-probabilities."""
        logits = embedding.logits(states)
        columns = jnp.arange(logits.shape[-1])
        special = jnp.where(columns == BLANK, -(self.length_bias + length_bias), IMPOSSIBLE)
        logits += jnp.where(columns > EOS, 0, special)
        top, labels = embedding.top(logits, count)
        return labels, top - jax.nn.logsumexp(logits, -1, keepdims=True)


def is_written(labels: jax.Array) -> jax.Array:
    """The slots whose label is a token of the output."""
    return differs_from_last(labels) & (labels > EOS)


def interleaved(target_NxT: jax.Array) -> jax.Array:
    """The programme's states: a blank before each token. No path ends in EOS's."""
    return jnp.stack([jnp.full_like(target_NxT, BLANK), target_NxT], -1).reshape(
        len(target_NxT), -1
    )


def over_alignments(
    emissions_NxLxC: jax.Array, target_NxT: jax.Array, mask_NxL: jax.Array, combine: Combine
) -> jax.Array:
    """The log-probabilities of the alignments that collapse to each target, combined."""
    labels_NxC = interleaved(target_NxT)
    skips_NxC = labels_NxC != _shifted(labels_NxC, 2, BLANK)

    def advance(alpha: jax.Array, slot: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        emission_NxC, real_N = slot
        skipping = jnp.where(skips_NxC, _shifted(alpha, 2, IMPOSSIBLE), IMPOSSIBLE)
        arriving = combine(combine(alpha, _shifted(alpha, 1, IMPOSSIBLE)), skipping)
        return jnp.where(real_N[:, None], arriving + emission_NxC, alpha), None

    start = jnp.full_like(emissions_NxLxC[:, 0], IMPOSSIBLE).at[:, 0].set(0)
    alpha, _ = jax.lax.scan(advance, start, (emissions_NxLxC.swapaxes(0, 1), mask_NxL.T))
    ending = combine(alpha, _shifted(alpha, 1, IMPOSSIBLE))
    return ending[jnp.arange(len(alpha)), 2 * (target_NxT > EOS).sum(-1)]


def best_alignment(
    emissions_NxLxC: jax.Array, target_NxT: jax.Array, mask_NxL: jax.Array
) -> jax.Array:
    """Each slot's label. The best score's gradient is 1 on its path, which saves tracing back."""

    def best_score(emissions_NxLxC: jax.Array) -> jax.Array:
        # Unlike jnp.maximum, this sends a tie's whole gradient one way.
        return over_alignments(
            emissions_NxLxC, target_NxT, mask_NxL, lambda a, b: jnp.where(a >= b, a, b)
        ).sum()

    on_path = jax.grad(best_score)(jax.lax.stop_gradient(emissions_NxLxC)) > 0
    return jnp.where(on_path, interleaved(target_NxT)[:, None], PAD).max(-1)


def _emissions(embedding: Embedding, states: jax.Array, target_NxT: jax.Array) -> jax.Array:
    return emissions(embedding, states, interleaved(target_NxT))


def _shifted(array_NxC: jax.Array, by: int, filler: float) -> jax.Array:
    return jnp.pad(array_NxC, [(0, 0), (by, 0)], constant_values=filler)[:, :-by]
