"""A stem, and then its suffix (Song, Zhang, Zhang and Luo 2018, arXiv:1801.03615).

A token is `stem + vocabulary * suffix`, and suffix 0 is none. The formulas could not be checked
against the paper. Departure: the source context reaches the suffix through the decoder's state,
which is a readout of it, and not as an input of its own.
"""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from natjax.errors import require_fraction, require_positive
from natjax.heads.base import PerSlot
from natjax.heads.softmax import Softmax
from natjax.layers.embedding import Embedding
from natjax.spec import part
from natjax.structs import EOS, IMPOSSIBLE, PAD, Facts, Term, Terms, highest


@part
class StemSuffix(nn.Module, PerSlot):
    stems: Softmax = Softmax()
    share: float = 0.5  # λ, the suffix's part in the loss
    tried: int = 8  # a search weighs the suffixes of so many stems at each step
    suffixes: int = 1  # training fills it in

    def __post_init__(self) -> None:
        require_fraction(self, "share")
        require_positive(self, "tried")
        super().__post_init__()

    @nn.nowrap
    def fitted(self, facts: Facts) -> "StemSuffix":
        return self.clone(suffixes=facts.suffixes)

    @nn.compact
    def given(self, embedding: Embedding) -> Callable[[jax.Array, jax.Array], jax.Array]:
        """The function from states and their stems to log p(suffix | state, stem)."""
        width, start = embedding.table_VxD.shape[1], nn.initializers.lecun_normal()
        from_state, from_stem = (self.param(n, start, (width, width)) for n in ("state", "stem"))
        output = self.param("output", start, (width, self.suffixes))

        def log_probs(states: jax.Array, stems: jax.Array) -> jax.Array:
            logits = jnp.tanh(states @ from_state + embedding.tokens(stems) @ from_stem) @ output
            allowed = (stems > EOS)[..., None] | (jnp.arange(self.suffixes) == 0)
            return jax.nn.log_softmax(jnp.where(allowed, logits, IMPOSSIBLE))

        return log_probs

    def terms(
        self, embedding: Embedding, states: jax.Array, target: jax.Array, mask: jax.Array
    ) -> Terms:
        stems, log_prob_NxT = self._apart(embedding, states, target)
        return {
            "tokens": self.stems.loss(embedding, states, stems)._replace(weight=1 - self.share),
            "suffixes": Term(-log_prob_NxT.sum(), (target != PAD).sum(), self.share),
        }

    def score(
        self,
        embedding: Embedding,
        states: jax.Array,
        target: jax.Array,
        mask: jax.Array | None = None,
    ) -> jax.Array:
        stems, log_prob_NxT = self._apart(embedding, states, target)
        return self.stems.score(embedding, states, stems) + log_prob_NxT.sum(-1)

    def predict(self, embedding: Embedding, states: jax.Array, eos: bool = True) -> jax.Array:
        return self.inflected(embedding, states, self.stems.predict(embedding, states, eos))

    def inflected(self, embedding: Embedding, states: jax.Array, stems: jax.Array) -> jax.Array:
        """Each stem with its likeliest suffix."""
        return stems + len(embedding.table_VxD) * self.given(embedding)(states, stems).argmax(-1)

    def completed(
        self, embedding: Embedding, chosen: jax.Array, states: Callable[[], jax.Array]
    ) -> jax.Array:
        # No suffix is fed back, so one more pass finds those that the search counted on.
        return self.inflected(embedding, states(), chosen)

    def stepper(self, embedding: Embedding) -> Callable[[jax.Array], jax.Array]:
        """Each stem's log-probability with its best suffix, since no other leads anywhere else."""
        given, head, tried = self.given(embedding), self.stems, self.tried

        def log_probs(states_NxD: jax.Array) -> jax.Array:
            whole_NxV = head.log_probs(embedding, states_NxD)
            best_NxK, stems_NxK = highest(whole_NxV, min(tried, whole_NxV.shape[1]))
            best_NxK += given(states_NxD[:, None], stems_NxK).max(-1)
            only_eos = jnp.where(jnp.arange(whole_NxV.shape[1]) == EOS, whole_NxV, IMPOSSIBLE)
            return jnp.put_along_axis(only_eos, stems_NxK, best_NxK, 1, inplace=False)

        return log_probs

    def _apart(
        self, embedding: Embedding, states: jax.Array, target: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The target's stems, and the log-probability of each one's suffix."""
        suffixes, stems = jnp.divmod(target, len(embedding.table_VxD))
        log_probs = self.given(embedding)(states, stems)
        return stems, jnp.take_along_axis(log_probs, suffixes[..., None], -1)[..., 0]
