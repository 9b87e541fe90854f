"""The autoregressive decoder."""

import jax
import jax.numpy as jnp

from natjax.beam import Step
from natjax.heads.softmax import Softmax
from natjax.layers.embedding import Embedding, sinusoids
from natjax.layers.transformer import Cache, Extend
from natjax.models.model import Decoder
from natjax.spec import part
from natjax.structs import BOS, PAD, Batch, Output, Source


@part
class LeftToRight(Decoder):
    head: Softmax

    def __call__(
        self, embedding: Embedding, source: Source, batch: Batch, progress: jax.Array
    ) -> Output:
        target_BxT = batch.target_BxT
        return Output(self.states(embedding, source, target_BxT), target_BxT, {}, target_BxT != PAD)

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
        """The empty cache and the step function that a search runs on, in the logits' columns."""
        empty, extend = self.start_blocks(embedding, source, rows, length)
        head = self.head

        def step(cache: Cache, previous_N: jax.Array, t: jax.Array) -> tuple[jax.Array, Cache]:
            states, cache = extend(cache, embedding.ids(previous_N)[:, None], jnp.full(rows, t))
            return head.log_probs(embedding, states[:, 0]), cache

        return empty, step

    def start_blocks(
        self, embedding: Embedding, source: Source, rows: int, length: int
    ) -> tuple[Cache, Extend]:
        """As `Stack.start`, but its function takes tokens."""
        empty, extend = self.stack.start(source, rows, length)
        positions_TxD = sinusoids(length, self.stack.block.width)

        def read(cache: Cache, ids_NxT: jax.Array, first_N: jax.Array) -> tuple[jax.Array, Cache]:
            placed = positions_TxD[first_N[:, None] + jnp.arange(ids_NxT.shape[1])]
            return extend(cache, embedding.tokens(ids_NxT) + placed, first_N)

        return empty, read
