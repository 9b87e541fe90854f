"""The DA-Transformer's head: slots are vertices, and a translation is a path through them.

Huang, Zhou, Liu, Li and Huang 2022, arXiv:2205.07459. Departures: the first and last vertices
stand for BOS and EOS at no cost, and each head learns how much to prefer short jumps.
"""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from natjax.errors import require_positive
from natjax.heads.base import Alignment
from natjax.heads.lattice import Lattice, emissions
from natjax.heads.softmax import Softmax
from natjax.layers.embedding import Embedding, sinusoids
from natjax.spec import part
from natjax.structs import EOS, IMPOSSIBLE, PAD


@part
class Dag(Lattice):
    heads: int = 4

    def __post_init__(self) -> None:
        require_positive(self, "heads")
        super().__post_init__()

    @nn.compact
    def links(self, states_NxLxD: jax.Array, mask_NxL: jax.Array) -> jax.Array:
        """[N, L, L]: the log-probability of going from vertex i to j, a mixture over heads."""
        _, vertices, width = states_NxLxD.shape
        placed = jnp.broadcast_to(sinusoids(vertices, width), states_NxLxD.shape)
        features = jnp.concatenate([states_NxLxD, placed], -1)
        size = max(width // self.heads, 1)
        queries, keys = (
            nn.DenseGeneral((self.heads, size), use_bias=False, name=name)(features)
            for name in ("queries", "keys")
        )
        slope_Hx1x1 = self.param("slope", nn.initializers.constant(0.25), (self.heads, 1, 1))
        jump_LxL = jnp.arange(vertices) - jnp.arange(vertices)[:, None]
        legal_NxLxL = (jump_LxL > 0) & mask_NxL[:, None]
        logits = jnp.einsum("nihe,njhe->nhij", queries * size**-0.5, keys) - slope_Hx1x1 * jump_LxL
        each = jax.nn.softmax(jnp.where(legal_NxLxL[:, None], logits, IMPOSSIBLE))
        gates_NxLxH = jax.nn.softmax(nn.Dense(self.heads, name="gates")(features))
        mixed = (each * gates_NxLxH.swapaxes(1, 2)[..., None]).sum(1)
        return jnp.where(legal_NxLxL, jnp.log(mixed + 1e-30), IMPOSSIBLE)

    def fits(self, target_NxT: jax.Array, mask_NxL: jax.Array) -> jax.Array:
        return (target_NxT != PAD).sum(-1) < mask_NxL.sum(-1)

    def log_likelihood(
        self, embedding: Embedding, states: jax.Array, target: jax.Array, mask: jax.Array
    ) -> jax.Array:
        emissions_TxNxL = _emissions(embedding, states, target)
        reached_TxNxL = walk(self.links(states, mask), emissions_TxNxL, jax.nn.logsumexp)
        return reached_TxNxL[(target != PAD).sum(-1) - 1, jnp.arange(len(mask)), mask.sum(-1) - 1]

    def align(
        self, embedding: Embedding, states: jax.Array, target: jax.Array, mask: jax.Array
    ) -> Alignment:
        links, emissions_TxNxL = jax.lax.stop_gradient(
            (self.links(states, mask), _emissions(embedding, states, target))
        )
        reached_TxNxL = walk(links, emissions_TxNxL, jnp.max)
        path_NxT = trace(reached_TxNxL, links, (target != PAD).sum(-1)[:, None], mask)[:, 0]
        words_NxT = jnp.where(target > EOS, target, PAD)
        rows_Nx1 = jnp.arange(len(mask))[:, None]
        reference = jnp.full(mask.shape, PAD, words_NxT.dtype).at[rows_Nx1, path_NxT].max(words_NxT)
        return Alignment(reference, Softmax().predict(embedding, states, eos=False))

    def best(
        self, embedding: Embedding, states: jax.Array, mask_NxL: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Each vertex's likeliest token and its log-probability."""
        token_NxL, log_prob_NxL = Softmax().best(embedding, states)
        is_last = jnp.arange(mask_NxL.shape[1]) >= mask_NxL.sum(-1, keepdims=True) - 1
        return jnp.where(is_last, EOS, token_NxL), jnp.where(is_last, 0, log_prob_NxL)


def walk(
    links_NxLxL: jax.Array, emissions_TxNxL: jax.Array, reduce: Callable[..., jax.Array]
) -> jax.Array:
    """[T, N, L]: the scores, reduced, of the paths from vertex 0 whose step t ends at each one."""

    # Kept for the backward pass, the steps' L² sums would outweigh the whole model.
    @jax.checkpoint
    def advance(reached_NxL: jax.Array, emission_NxL: jax.Array) -> tuple[jax.Array, jax.Array]:
        reached_NxL = reduce(reached_NxL[..., None] + links_NxLxL, axis=1) + emission_NxL
        return reached_NxL, reached_NxL

    start_NxL = jnp.full_like(links_NxLxL[:, 0], IMPOSSIBLE).at[:, 0].set(0)
    return jax.lax.scan(advance, start_NxL, emissions_TxNxL)[1]


def trace(
    reached_TxNxL: jax.Array, links_NxLxL: jax.Array, steps_NxK: jax.Array, mask_NxL: jax.Array
) -> jax.Array:
    """[N, K, T]: the best path of so many steps to the last vertex, where it then stays."""
    last_NxK = jnp.broadcast_to(
        jnp.maximum(mask_NxL.sum(-1, keepdims=True) - 1, 0), steps_NxK.shape
    )
    arriving_NxLxL, rows_Nx1 = links_NxLxL.swapaxes(1, 2), jnp.arange(len(mask_NxL))[:, None]

    def back(next_NxK: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        t, reached_NxL = step
        best_NxK = (reached_NxL[:, None] + arriving_NxLxL[rows_Nx1, next_NxK]).argmax(-1)
        vertex_NxK = jnp.where(t + 1 < steps_NxK, best_NxK, last_NxK)
        return vertex_NxK, vertex_NxK

    steps = jnp.arange(len(reached_TxNxL)), reached_TxNxL
    return jnp.moveaxis(jax.lax.scan(back, last_NxK, steps, reverse=True)[1], 0, -1)


def _emissions(embedding: Embedding, states: jax.Array, target_NxT: jax.Array) -> jax.Array:
    free = (target_NxT == EOS)[:, None]
    return jnp.moveaxis(jnp.where(free, 0, emissions(embedding, states, target_NxT)), -1, 0)
