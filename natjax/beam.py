"""Greedy and beam search, each one compiled loop over a callback. Neither knows any model.

`step(state, previous_N, position)` returns log-probabilities [N, V] and the next state. Every
array in `state` has the rows on its first axis, unless it is `Shared`. A sentence writes at most
`limit` tokens, its EOS included.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from natjax.structs import BOS, EOS, IMPOSSIBLE, PAD, Hypotheses, Shared, highest

Step = Callable[[Any, jax.Array, jax.Array], tuple[jax.Array, Any]]


class _Loop(NamedTuple):
    position: jax.Array
    state: Any
    previous_N: jax.Array
    live: Hypotheses  # scored by their summed log-probability
    finished: Hypotheses
    open_B: jax.Array


def _is_shared(node: Any) -> bool:
    return isinstance(node, Shared)


def _start(state: Any, limit_B: jax.Array, beams: int, width: int) -> _Loop:
    tokens = jnp.full((len(limit_B), beams, width), PAD, jnp.int32)
    nothing = Hypotheses(tokens, jnp.full(tokens.shape[:2], IMPOSSIBLE, float))
    # One live beam, or the first step would fill the pool with copies.
    live = Hypotheses(tokens, nothing.score_BxK.at[:, 0].set(0))
    previous_N = jnp.full(len(limit_B) * beams, BOS, jnp.int32)
    return _Loop(jnp.int32(0), state, previous_N, live, nothing, limit_B > 0)


def greedy_search(step: Step, state: Any, limit_B: jax.Array, width: int) -> Hypotheses:
    def advance(loop: _Loop) -> _Loop:
        log_probs_BxV, state = step(loop.state, loop.previous_N, loop.position)
        best_B = highest(log_probs_BxV, 1)[1][:, 0]
        token_B = jnp.where(loop.position + 1 >= limit_B, EOS, best_B)
        gain_Bx1 = jnp.take_along_axis(log_probs_BxV, token_B[:, None], 1)
        token_B = jnp.where(loop.open_B, token_B, PAD)
        live = Hypotheses(
            loop.live.tokens_BxKxT.at[:, 0, loop.position].set(token_B),
            loop.live.score_BxK + jnp.where(loop.open_B[:, None], gain_Bx1, 0),
        )
        open_B = loop.open_B & (token_B != EOS)
        return _Loop(loop.position + 1, state, token_B, live, loop.finished, open_B)

    start = _start(state, limit_B, 1, width)
    return jax.lax.while_loop(lambda loop: loop.open_B.any(), advance, start).live


def beam_search(
    step: Step, state: Any, limit_B: jax.Array, width: int, beams: int, length_penalty: float
) -> Hypotheses:
    """The best `beams` finished hypotheses by log-probability / length ** length_penalty.

    A hypothesis finishes when its EOS is among the step's `beams` best extensions. A sentence
    closes once its pool is full and no live hypothesis, at its present length, beats the best
    finished one. It is then frozen, so that a slower neighbour changes nothing.
    """
    sentences = jnp.arange(len(limit_B))[:, None]

    def keep_best(pool: Hypotheses) -> tuple[Hypotheses, jax.Array]:
        score_BxK, index_BxK = jax.lax.top_k(pool.score_BxK, beams)
        return Hypotheses(pool.tokens_BxKxT[sentences, index_BxK], score_BxK), index_BxK

    def advance(loop: _Loop) -> _Loop:
        log_probs_NxV, state = step(loop.state, loop.previous_N, loop.position)
        length, vocabulary = loop.position + 1, log_probs_NxV.shape[-1]
        total_BxKxV = loop.live.score_BxK[..., None] + log_probs_NxV.reshape(-1, beams, vocabulary)
        barred = (length >= limit_B)[:, None, None] & (jnp.arange(vocabulary) != EOS)
        total_BxKV = jnp.where(barred, IMPOSSIBLE, total_BxKxV).reshape(len(limit_B), -1)

        # At most half of 2K extensions end in EOS, which leaves K to go on with.
        total, index = highest(total_BxKV, 2 * beams)
        parent, token = jnp.divmod(index, vocabulary)
        tokens = loop.live.tokens_BxKxT[sentences, parent].at[..., loop.position].set(token)
        live, kept = keep_best(Hypotheses(tokens, jnp.where(token == EOS, IMPOSSIBLE, total)))

        penalty = length.astype(total.dtype) ** length_penalty
        ends = (token == EOS) & loop.open_B[:, None] & (total > IMPOSSIBLE / 2)
        ended = Hypotheses(tokens, jnp.where(ends, total / penalty, IMPOSSIBLE))
        finished, _ = keep_best(
            jax.tree.map(lambda a, b: jnp.concatenate([a, b[:, :beams]], 1), loop.finished, ended)
        )
        full_B = finished.score_BxK[:, -1] > IMPOSSIBLE
        beaten_B = live.score_BxK[:, 0] / penalty <= finished.score_BxK[:, 0]
        open_B = loop.open_B & ~(full_B & beaten_B) & (length < limit_B)

        rows_N = (sentences * beams + parent[sentences, kept]).ravel()
        state = jax.tree.map(lambda a: a if _is_shared(a) else a[rows_N], state, is_leaf=_is_shared)
        return _Loop(length, state, token[sentences, kept].ravel(), live, finished, open_B)

    start = _start(state, limit_B, beams, width)
    return jax.lax.while_loop(lambda loop: loop.open_B.any(), advance, start).finished
