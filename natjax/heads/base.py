"""What a decoder asks of its head."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from natjax.layers.embedding import Embedding
from natjax.structs import PAD, Facts, Terms


class Alignment(NamedTuple):
    reference_NxL: jax.Array  # the target's token for each slot, or PAD where it has none
    predicted_NxL: jax.Array


class Head:
    """`states` is [N, L, D], `mask` marks the real ones, and `target` is [N, T]."""

    def terms(
        self, embedding: Embedding, states: jax.Array, target: jax.Array, mask: jax.Array
    ) -> Terms:
        """The loss, with one term named `tokens`."""
        raise NotImplementedError

    def score(
        self, embedding: Embedding, states: jax.Array, target: jax.Array, mask: jax.Array
    ) -> jax.Array:
        """Each row's log-probability, unsmoothed."""
        raise NotImplementedError

    def align(
        self, embedding: Embedding, states: jax.Array, target: jax.Array, mask: jax.Array
    ) -> Alignment:
        """The likeliest way for the slots to write the target, beside what they would write."""
        raise NotImplementedError

    def unrevealed(self, target: jax.Array, revealed: jax.Array) -> jax.Array:
        """What is left to learn of the target once these slots have been shown their token."""
        raise NotImplementedError

    def fitted(self, facts: Facts) -> "Head":
        """This head, made to suit its corpus."""
        return self


class PerSlot(Head):
    """A head whose every slot writes one token of the target."""

    def predict(self, embedding: Embedding, states: jax.Array, eos: bool = True) -> jax.Array:
        raise NotImplementedError

    def stepper(self, embedding: Embedding) -> Callable[[jax.Array], jax.Array]:
        """From states to the log-probabilities that a search chooses from, as a pure function."""
        raise NotImplementedError

    def completed(
        self, embedding: Embedding, chosen: jax.Array, states: Callable[[], jax.Array]
    ) -> jax.Array:
        """The tokens that a search's choices stand for. `states` costs a pass of the decoder."""
        return chosen

    def align(
        self, embedding: Embedding, states: jax.Array, target: jax.Array, mask: jax.Array
    ) -> Alignment:
        return Alignment(target, self.predict(embedding, states))

    def unrevealed(self, target: jax.Array, revealed: jax.Array) -> jax.Array:
        return jnp.where(revealed, PAD, target)
