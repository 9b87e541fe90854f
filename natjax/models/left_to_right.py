"""The autoregressive decoder."""

import jax
import jax.numpy as jnp

from natjax.beam import Step
from natjax.layers.embedding import Embedding, sinusoids
from natjax.layers.transformer import Cache
from natjax.models.model import Decoder
from natjax.spec import part
from natjax.structs import BOS, Batch, Output, Source


@part
class LeftToRight(Decoder):
    def __call__(
        self, embedding: Embedding, source: Source, batch: Batch, progress: jax.Array
    ) -> Output:
        return Output(self.states(embedding, source, batch.target_BxT), batch.target_BxT, {})

    def score(self, embedding: Embedding, source: Source, target_NxT: jax.Array) -> jax.Array:
        return self.head.score(embedding, self.states(embedding, source, target_NxT), target_NxT)

    def states(self, embedding: Embedding, source: Source, target_NxT: jax.Array) -> jax.Array:
        """Teacher forcing. Padding is on the right, so the causal mask already hides it."""
        previous_NxT = jnp.roll(target_NxT, 1, axis=1).at[:, 0].set(BOS)
        causal_TxT = jnp.tri(target_NxT.shape[1], dtype=bool)
        return self.stack(embedding.sequence(previous_NxT), causal_TxT[None], source)

    def start(
        self, embedding: Embedding, source: Source, rows: int, length: int
    ) -> tuple[Cache, Step]:
        """The empty cache and the step function that a search runs on."""
        empty, extend = self.stack.start(source, rows, length)
        positions_TxD = sinusoids(length, self.stack.block.width)
        head = self.head

        def step(cache: Cache, previous_N: jax.Array, t: jax.Array) -> tuple[jax.Array, Cache]:
            inputs_NxD = embedding.tokens(previous_N) + positions_TxD[t]
            states, cache = extend(cache, inputs_NxD[:, None], jnp.full(rows, t))
            return head.log_probs(embedding, states[:, 0]), cache

        return empty, step
