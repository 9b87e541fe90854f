"""The autoregressive decoder."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from natjax.beam import Step
from natjax.heads.base import PerSlot
from natjax.layers.block import Trace
from natjax.layers.embedding import Embedding, sinusoids
from natjax.layers.transformer import Cache, Extend
from natjax.models.model import Decoder
from natjax.spec import part
from natjax.structs import BOS, PAD, Batch, Output, Source, for_candidates

Read = Callable[[jax.Array, jax.Array], jax.Array]


@part
class LeftToRight(Decoder):
    head: PerSlot

    def __call__(
        self, embedding: Embedding, source: Source, batch: Batch, progress: jax.Array
    ) -> Output:
        target_BxT = batch.target_BxT
        return Output(self.states(embedding, source, target_BxT), target_BxT, {}, target_BxT != PAD)

    def score(self, embedding: Embedding, source: Source, target_NxT: jax.Array) -> jax.Array:
        states = self.states(embedding, source, target_NxT)
        return self.head.score(embedding, states, target_NxT, target_NxT != PAD)

    def states(self, embedding: Embedding, source: Source, target_NxT: jax.Array) -> jax.Array:
        return self.stack(*self._forced(embedding, source, target_NxT), source)

    def traced(
        self, embedding: Embedding, source: Source, target_NxT: jax.Array
    ) -> tuple[jax.Array, Trace]:
        return self.stack.traced(*self._forced(embedding, source, target_NxT), source)

    def _forced(
        self, embedding: Embedding, source: Source, target_NxT: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Teacher forcing. Padding is on the right, so the causal mask already hides it."""
        previous_NxT, width = jnp.roll(target_NxT, 1, axis=1).at[:, 0].set(BOS), target_NxT.shape[1]
        inputs_NxTxD = self._inputs(embedding, source, width)(previous_NxT, jnp.arange(width)[None])
        return inputs_NxTxD, jnp.tri(width, dtype=bool)[None]

    def reading(self, embedding: Embedding, source: Source, length: int) -> Read:
        """The function from tokens and their positions to the stack's inputs."""
        positions_TxD = sinusoids(length, self.stack.block.width)
        return lambda ids, position: embedding.tokens(ids) + positions_TxD[position]

    def _inputs(self, embedding: Embedding, source: Source, length: int) -> Read:
        """`reading`, with the source's language token, if it has one, in place of BOS."""
        read, language_B = self.reading(embedding, source, length), source.language_B
        if language_B is None:
            return read
        return lambda ids, position: read(
            jnp.where(position == 0, for_candidates(language_B, len(ids))[:, None], ids), position
        )

    def start(
        self, embedding: Embedding, source: Source, rows: int, length: int
    ) -> tuple[Cache, Step]:
        """The empty cache and the step function that a search runs on, in the logits' columns."""
        empty, extend = self.start_blocks(embedding, source, rows, length)
        log_probs = self.head.stepper(embedding)

        def step(cache: Cache, previous_N: jax.Array, t: jax.Array) -> tuple[jax.Array, Cache]:
            states, cache = extend(cache, embedding.ids(previous_N)[:, None], jnp.full(rows, t))
            return log_probs(states[:, 0]), cache

        return empty, step

    def start_blocks(
        self, embedding: Embedding, source: Source, rows: int, length: int
    ) -> tuple[Cache, Extend]:
        """As `Stack.start`, but its function takes tokens."""
        empty, extend = self.stack.start(source, rows, length)
        inputs = self._inputs(embedding, source, length)

        def read(cache: Cache, ids_NxT: jax.Array, first_N: jax.Array) -> tuple[jax.Array, Cache]:
            position_NxT = first_N[:, None] + jnp.arange(ids_NxT.shape[1])
            return extend(cache, inputs(ids_NxT, position_NxT), first_N)

        return empty, read
