"""More slots than any likely target needs, for a head that chooses among them."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from natjax.errors import require
from natjax.latents.base import Inferred, Latent
from natjax.layers.embedding import Embedding, sinusoids
from natjax.spec import part
from natjax.structs import Canvas, Facts, Source, for_candidates, length_mask


@part
class Upsample(Latent):
    """Each encoder state `factor` times over, with its position and which of the copies it is."""

    factor: float = 2.0  # training raises it where the corpus's targets need more room

    def __post_init__(self) -> None:
        require(1 <= self.factor <= 64, f"Upsample.factor must be from 1 to 64, not {self.factor}.")
        super().__post_init__()

    @nn.nowrap
    def fitted(self, facts: Facts) -> Latent:
        return self.clone(factor=min(max(self.factor, math.ceil(facts.ratio * 4) / 4), 64))

    def infer(
        self,
        embedding: Embedding,
        source: Source,
        target_NxT: jax.Array,
        key: jax.Array,
        progress: jax.Array | float,
    ) -> Inferred:
        rows = len(target_NxT)
        canvas = jax.tree.map(lambda array: for_candidates(array, rows), self.slots(source))
        return Inferred(canvas, target_NxT, {}, jnp.zeros(rows))

    @nn.compact
    def slots(self, source: Source) -> Canvas:
        _, tokens, depth = source.memory_BxSxD.shape
        ends = [math.ceil(self.factor * length) for length in range(tokens + 1)]
        token_L, copy_L = jnp.array(
            [(i, copy) for i in range(tokens) for copy in range(ends[i + 1] - ends[i])]
        ).T
        copies = self.param("copies", nn.initializers.normal(0.5), (math.ceil(self.factor), depth))
        inputs_BxLxD = source.memory_BxSxD[:, token_L] + copies[copy_L] + sinusoids(ends[-1], depth)
        return Canvas(inputs_BxLxD, length_mask(jnp.array(ends)[source.length_B], ends[-1]))
