"""Draft and verify (Xia et al. 2023): greedy decoding that gains several tokens a round."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from natjax.errors import require, require_positive
from natjax.heads.softmax import Softmax
from natjax.layers.transformer import Stack
from natjax.models.drafter import Drafter
from natjax.models.left_to_right import LeftToRight
from natjax.models.model import Model
from natjax.search.base import Candidate, Search, limits
from natjax.spec import part
from natjax.structs import BOS, EOS, MASK, PAD, Hypotheses, Plan, Source, for_candidates, highest

# (state, tokens_BxT, known_B) -> tokens_BxK, log_probs_BxKxV, how many tokens are good, state.
# `tokens` starts with BOS, so the last of a row's `known` tokens stands at that index.
Round = Callable[[Any, jax.Array, jax.Array], tuple[jax.Array, jax.Array, jax.Array, Any]]


class _Loop(NamedTuple):
    rounds: jax.Array
    state: Any
    tokens_BxT: jax.Array
    origin_BxT: jax.Array
    known_B: jax.Array
    score_B: jax.Array
    open_B: jax.Array


def in_rounds(advance: Round, state: Any, limit_B: jax.Array, width: int) -> Hypotheses:
    """Append each round's good tokens, to each row its own number, until EOS or the limit."""
    rows_Bx1 = jnp.arange(len(limit_B))[:, None]

    def append(loop: _Loop) -> _Loop:
        new_BxK, log_probs, good_B, state = advance(loop.state, loop.tokens_BxT, loop.known_B)
        offset_K = jnp.arange(new_BxK.shape[1])
        index_BxK = loop.known_B[:, None] + 1 + offset_K
        new_BxK = jnp.where(index_BxK >= limit_B[:, None], EOS, new_BxK)
        log_prob_BxK = jnp.take_along_axis(log_probs, new_BxK[..., None], -1)[..., 0]
        is_end = new_BxK == EOS
        taken = loop.open_B[:, None] & (offset_K < good_B[:, None]) & (is_end.cumsum(-1) == is_end)
        return _Loop(
            loop.rounds + 1,
            state,
            loop.tokens_BxT.at[rows_Bx1, index_BxK].set(jnp.where(taken, new_BxK, PAD)),
            loop.origin_BxT.at[rows_Bx1, index_BxK].set(loop.rounds + 1),
            loop.known_B + taken.sum(-1, dtype=jnp.int32),
            loop.score_B + log_prob_BxK.sum(-1, where=taken),
            loop.open_B & ~(taken & is_end).any(-1),
        )

    empty = jnp.full((len(limit_B), width), PAD, jnp.int32)
    known_B, score_B = jnp.zeros(len(limit_B), jnp.int32), jnp.zeros(len(limit_B))
    start = _Loop(
        jnp.int32(0), state, empty.at[:, 0].set(BOS), empty, known_B, score_B, limit_B > 0
    )
    end = jax.lax.while_loop(lambda loop: loop.open_B.any(), append, start)
    return Hypotheses(
        end.tokens_BxT[:, None, 1:], end.score_B[:, None], end.origin_BxT[:, None, 1:]
    )


def drafting(model: Model, source: Source, width: int) -> tuple[Round, Any]:
    """Rounds that take a whole draft for good."""
    embedding, head, block = model.shared, model.head, model.decoder.block
    rows_Bx1 = jnp.arange(len(source.ids_BxS))[:, None]
    empty, read = model.decoder.start_blocks(embedding, source, len(rows_Bx1), width)

    def advance(cache: Any, tokens_BxT: jax.Array, known_B: jax.Array) -> Any:
        # Far enough back to replace the last round's masks in the cache with what was accepted.
        first_B = jnp.maximum(known_B - block, 0)
        index = first_B[:, None] + jnp.arange(2 * block)
        ids = jnp.where(index <= known_B[:, None], tokens_BxT[rows_Bx1, index], MASK)
        states, cache = read(cache, ids, first_B)
        states = states[rows_Bx1, (known_B - first_B)[:, None] + jnp.arange(block)]
        log_probs = head.log_probs(embedding, states)
        return embedding.top(log_probs)[1][..., 0], log_probs, jnp.full_like(known_B, block), cache

    return advance, empty


def variants(draft_BxK: jax.Array, log_probs_BxKxV: jax.Array, count: int) -> jax.Array:
    """[B, count, K]: the draft, and the likeliest ways to go right where it first goes wrong."""
    if count == 1:
        return draft_BxK[:, None]
    top_BxKxC, ids_BxKxC = highest(log_probs_BxKxV, count)
    reached_BxKx1 = top_BxKxC[..., :1].cumsum(1) - top_BxKxC[..., :1]
    chance_BxC = (reached_BxKx1 + top_BxKxC[..., 1:]).reshape(len(draft_BxK), -1)
    index_BxC = jax.lax.top_k(chance_BxC, count - 1)[1]
    token_BxC = jnp.take_along_axis(ids_BxKxC[..., 1:].reshape(chance_BxC.shape), index_BxC, 1)
    is_changed = (index_BxC // (count - 1))[..., None] == jnp.arange(draft_BxK.shape[1])
    changed = jnp.where(is_changed, token_BxC[..., None], draft_BxK[:, None])
    return jnp.hstack([draft_BxK[:, None], changed])


def verifying(
    verifier: Model, source: Source, width: int, draft: Round, drafter_state: Any, drafts: int = 1
) -> tuple[Round, Any]:
    """Rounds of the verifier's own choices, good as far as a draft foresaw them and one more."""
    embedding, head, rows = verifier.shared, verifier.head, len(source.ids_BxS) * drafts
    empty, read = verifier.decoder.start_blocks(embedding, source, rows, width)

    def advance(state: Any, tokens_BxT: jax.Array, known_B: jax.Array) -> Any:
        draft_BxK, drafted, _, drafter_state = draft(state[0], tokens_BxT, known_B)
        draft_NxK = variants(draft_BxK, drafted, drafts).reshape(rows, -1)
        last_Nx1 = for_candidates(jnp.take_along_axis(tokens_BxT, known_B[:, None], 1), rows)
        known_N = for_candidates(known_B, rows)
        # The cache needs no rolling back: what was rejected is overwritten before it is seen.
        states, cache = read(state[1], jnp.hstack([last_Nx1, draft_NxK]), known_N)
        log_probs = head.log_probs(embedding, states)
        own_NxK = embedding.top(log_probs)[1][..., 0]
        foreseen_N = (own_NxK[:, :-1] == draft_NxK).cumprod(-1).sum(-1)
        best_B = jnp.arange(0, rows, drafts) + foreseen_N.reshape(-1, drafts).argmax(-1)
        cache = cache._replace(writer_NxL=for_candidates(cache.writer_NxL[best_B], rows))
        return own_NxK[best_B], log_probs[best_B], foreseen_N[best_B] + 1, (drafter_state, cache)

    return advance, (drafter_state, empty)


@part
@dataclass(frozen=True)
class Speculative(Search):
    """The teacher's greedy output. Without `verify`, every draft is accepted as it is."""

    decoder = Drafter
    origins = "rounds"

    verify: bool = True
    drafts: int = 1  # checked side by side: the drafter's, and others that differ in one token

    def __post_init__(self) -> None:
        require_positive(self, "drafts")

    @property
    def needs_teacher(self) -> bool:
        return self.verify

    def fill(
        self, model: Model, teacher: Model | None, source: Source, plan: Plan | None, width: int
    ) -> Hypotheses:
        teacher = teacher if self.verify else None
        limit_B, most = limits(teacher or model, source)
        width = most + 2 * model.decoder.block + 1  # a row at its limit still runs whole blocks
        rounds = drafting(model, source, width)
        if teacher is not None:
            decoder = teacher.decoder
            is_plain = type(decoder.stack) is Stack and isinstance(decoder.head, Softmax)
            require(
                is_plain and isinstance(decoder, LeftToRight),
                "A verifier must be an autoregressive Transformer with a Softmax head.",
            )
            taught = teacher.encode(source.ids_BxS, source.context)
            rounds = verifying(teacher, taught, width, *rounds, self.drafts)
        return in_rounds(*rounds, limit_B, width)

    def passes(self, model: Model, candidate: Candidate) -> int:
        return candidate.origin[-1] * (1 + self.verify)
