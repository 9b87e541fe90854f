"""Copying the source onto a parallel decoder's slots.

Uniform copy is from Gu et al. 2018 (arXiv:1711.02281) and soft copy from Li et al. 2019
(arXiv:1909.06708). Departure: both line up the middles of slots and tokens, so that the soft copy
tends to the uniform one and a target of one token needs no special case.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from natjax.errors import require
from natjax.layers.embedding import Embedding
from natjax.spec import part
from natjax.structs import IMPOSSIBLE, Source, for_candidates, length_mask


def gather(vectors_BxSxD: jax.Array, index_NxT: jax.Array) -> jax.Array:
    """The vector that each slot names, from its own sentence."""
    sentences = len(vectors_BxSxD)
    taken = vectors_BxSxD[jnp.arange(sentences)[:, None], index_NxT.reshape(sentences, -1)]
    return taken.reshape(*index_NxT.shape, -1)


def uniform_index(source: Source, length_N: jax.Array, width: int) -> jax.Array:
    """The source token under the middle of each slot."""
    length_Nx1 = jnp.maximum(length_N, 1)[:, None]
    t_NxT = jnp.minimum(jnp.arange(width), length_Nx1 - 1)
    return (2 * t_NxT + 1) * _words(source, len(length_N)) // (2 * length_Nx1)


def soft_weights(source: Source, length_N: jax.Array, width: int, temperature: float) -> jax.Array:
    """[N, T, S]: a softmax of each token's squared distance from the middle of the slot."""
    words_Nx1, tokens = _words(source, len(length_N)), source.ids_BxS.shape[1]
    middle_NxT = (jnp.arange(width) + 0.5) * words_Nx1 / jnp.maximum(length_N, 1)[:, None]
    distance = jnp.arange(tokens) + 0.5 - jnp.minimum(middle_NxT, words_Nx1)[..., None]
    logits = jnp.where(length_mask(words_Nx1, tokens), -(distance**2) / temperature, IMPOSSIBLE)
    return jax.nn.softmax(logits)


def fertility_index(fertility_NxS: jax.Array, width: int) -> jax.Array:
    """Token i, f_i times over, in a static shape. Slots past the end name the last token."""
    ends_NxS = fertility_NxS.cumsum(-1)
    index_NxT = (ends_NxS[:, None] <= jnp.arange(width)[:, None]).sum(-1)
    return jnp.minimum(index_NxT, fertility_NxS.shape[1] - 1)


@part
@dataclass(frozen=True)
class Copy:
    """The source's embeddings, stretched evenly over the slots."""

    temperature: float = 0.0  # 0 is the uniform copy; Li et al.'s soft copy has 0.3

    def __post_init__(self) -> None:
        require(self.temperature >= 0, f"temperature must be at least 0, not {self.temperature}.")

    def __call__(
        self, embedding: Embedding, source: Source, length_N: jax.Array, width: int
    ) -> jax.Array:
        vectors_BxSxD = embedding.tokens(source.ids_BxS)
        if self.temperature == 0:
            return gather(vectors_BxSxD, uniform_index(source, length_N, width))
        weights_NxTxS = soft_weights(source, length_N, width, self.temperature)
        mixed = (
            weights_NxTxS.reshape(len(vectors_BxSxD), -1, vectors_BxSxD.shape[1]) @ vectors_BxSxD
        )
        return mixed.reshape(len(length_N), width, -1)


def _words(source: Source, rows: int) -> jax.Array:
    """[N, 1]: the source's length without its EOS."""
    return for_candidates(jnp.maximum(source.length_B - 1, 1), rows)[:, None]
