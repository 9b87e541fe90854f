"""A softmax over the vocabulary at each position, tied to the embedding."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from natjax.errors import require_fraction
from natjax.layers.embedding import Embedding
from natjax.spec import part
from natjax.structs import BOS, EOS, IMPOSSIBLE, PAD, Term


@part
@dataclass(frozen=True)
class Softmax:
    smoothing: float = 0.1

    def __post_init__(self) -> None:
        require_fraction(self, "smoothing")

    def loss(self, embedding: Embedding, states: jax.Array, target: jax.Array) -> Term:
        """Label-smoothed cross-entropy, summed over the real tokens."""
        # Logits are linear in the table, so the smoothed target is one vector and only the
        # normaliser needs the whole vocabulary.
        table_VxD = embedding.table_VxD
        wanted = (1 - self.smoothing) * table_VxD[target] + self.smoothing * table_VxD.mean(0)
        loss = jax.nn.logsumexp(embedding.logits(states), -1) - (states * wanted).sum(-1)
        return Term(jnp.where(target != PAD, loss, 0).sum(), (target != PAD).sum())

    def score(self, embedding: Embedding, states: jax.Array, target_NxT: jax.Array) -> jax.Array:
        """Each row's log-probability, unsmoothed."""
        log_probs = jax.nn.log_softmax(embedding.logits(states))
        chosen_NxT = jnp.take_along_axis(log_probs, target_NxT[..., None], -1)[..., 0]
        return jnp.where(target_NxT != PAD, chosen_NxT, 0).sum(-1)

    def log_probs(self, embedding: Embedding, states: jax.Array) -> jax.Array:
        """What a search chooses from."""
        return _writable(jax.nn.log_softmax(embedding.logits(states)))

    def predict(self, embedding: Embedding, states: jax.Array, eos: bool = True) -> jax.Array:
        # On a CPU top_k is a vectorised library call, and argmax a scalar loop.
        return jax.lax.top_k(_writable(embedding.logits(states), eos), 1)[1][..., 0]


def _writable(scores: jax.Array, eos: bool = True) -> jax.Array:
    """Rule out PAD, UNK and BOS, and perhaps EOS."""
    return jnp.where(jnp.arange(scores.shape[-1]) > (BOS if eos else EOS), scores, IMPOSSIBLE)
