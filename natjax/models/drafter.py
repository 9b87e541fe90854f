"""The drafter of speculative decoding: given a prefix, it guesses the next tokens all at once.

Xia, Ge, Wang, Chen, Wei and Sui 2023, arXiv:2203.16487. Departure: its attention is causal, so it
can start from the verifier's own layers and keep a cache between rounds. It does not glance.
"""

import jax
import jax.numpy as jnp

from natjax.errors import require_positive
from natjax.layers.embedding import Embedding
from natjax.models.left_to_right import LeftToRight
from natjax.spec import part
from natjax.structs import MASK, PAD, Batch, Output, Source


@part
class Drafter(LeftToRight):
    block: int = 25  # tokens in a draft

    def __post_init__(self) -> None:
        require_positive(self, "block")
        super().__post_init__()

    def __call__(
        self, embedding: Embedding, source: Source, batch: Batch, progress: jax.Array
    ) -> Output:
        target_BxT = batch.target_BxT
        # Squared, since every sentence's first round starts from nothing.
        share_B = jax.vmap(jax.random.uniform)(source.keys(self.make_rng("noise"))) ** 2
        known_B = jnp.floor(share_B * (target_BxT != PAD).sum(-1))
        ahead_BxT = jnp.arange(target_BxT.shape[1]) - known_B[:, None]
        states = self.states(embedding, source, jnp.where(ahead_BxT < 0, target_BxT, MASK))
        target_BxT = jnp.where(ahead_BxT < self.block, target_BxT, PAD)
        return Output(states, target_BxT, {}, target_BxT != PAD)
