"""A softmax over the vocabulary at each position, tied to the embedding."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp

from natjax.errors import require_fraction
from natjax.heads.base import PerSlot
from natjax.layers.embedding import Embedding
from natjax.spec import part
from natjax.structs import BOS, EOS, IMPOSSIBLE, PAD, Term, Terms


@part
@dataclass(frozen=True)
class Softmax(PerSlot):
    smoothing: float = 0.1

    def __post_init__(self) -> None:
        require_fraction(self, "smoothing")

    def terms(
        self, embedding: Embedding, states: jax.Array, target: jax.Array, mask: jax.Array
    ) -> Terms:
        return {"tokens": self.loss(embedding, states, target)}

    def loss(self, embedding: Embedding, states: jax.Array, target: jax.Array) -> Term:
        """Label-smoothed cross-entropy, summed over the real tokens."""
        # Logits are linear in the table, so the smoothed target is one vector and only the
        # normaliser needs the whole vocabulary.
        table_VxD = embedding.table_VxD
        wanted = (1 - self.smoothing) * table_VxD[target] + self.smoothing * table_VxD.mean(0)
        loss = embedding.normaliser(states) - (states * wanted).sum(-1)
        return Term(jnp.where(target != PAD, loss, 0).sum(), (target != PAD).sum())

    def score(
        self,
        embedding: Embedding,
        states: jax.Array,
        target: jax.Array,
        mask: jax.Array | None = None,
    ) -> jax.Array:
        log_probs = jax.nn.log_softmax(embedding.logits(states))
        chosen_NxT = jnp.take_along_axis(log_probs, target[..., None], -1)[..., 0]
        return jnp.where(target != PAD, chosen_NxT, 0).sum(-1)

    def stepper(self, embedding: Embedding) -> Callable[[jax.Array], jax.Array]:
        return partial(self.log_probs, embedding)

    def log_probs(self, embedding: Embedding, states: jax.Array) -> jax.Array:
        """What a search chooses from."""
        return _writable(jax.nn.log_softmax(embedding.logits(states)))

    def predict(self, embedding: Embedding, states: jax.Array, eos: bool = True) -> jax.Array:
        return embedding.top(_writable(embedding.logits(states), eos))[1][..., 0]

    def best(self, embedding: Embedding, states: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Each state's likeliest piece of text, and its log-probability."""
        logit, token = embedding.top(_writable(embedding.logits(states), eos=False))
        return token[..., 0], logit[..., 0] - embedding.normaliser(states)


def _writable(scores: jax.Array, eos: bool = True) -> jax.Array:
    """Rule out PAD, UNK and BOS, and perhaps EOS."""
    return jnp.where(jnp.arange(scores.shape[-1]) > (BOS if eos else EOS), scores, IMPOSSIBLE)
