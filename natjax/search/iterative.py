"""Searches that rewrite a fixed number of slots, with all their passes in one compiled loop."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp

from natjax.errors import require_positive
from natjax.models.model import Model
from natjax.models.refining import Refining
from natjax.models.revealing import Masked, lowest, reveal
from natjax.search.base import Candidate, Search
from natjax.spec import part
from natjax.structs import EOS, Canvas, Hypotheses, Plan, Source, closed


@dataclass(frozen=True)
class _Iterative(Search):
    plans = True
    origins = "last written in pass"

    iterations: int = 10
    lengths: int = 1
    # Added to a candidate's mean confidence for each of its pieces.
    length_bonus: float = field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        require_positive(self, "iterations", "lengths")

    @property
    def candidates(self) -> int:
        return self.lengths

    def _with_candidates(self, model: Model, count: int) -> Search:
        return replace(self, lengths=count)

    def plan(self, model: Model, source: Source) -> Plan:
        return model.decoder.latent.propose(source, self.lengths)

    def passes(self, model: Model, candidate: Candidate) -> int:
        return candidate.origin[-1]

    def _canvas(self, model: Model, source: Source, plan: Plan | None, width: int) -> Canvas:
        assert plan is not None
        return model.decoder.latent.slots(model.shared, source, plan.length_BxK.ravel(), width)

    def _found(self, draft: "_Draft", mask: jax.Array, kept: jax.Array) -> Hypotheses:
        """Scored by their mean confidence. The origin of EOS is the number of passes."""
        tokens_NxT, origin_NxT = closed(draft.tokens_NxT, kept, draft.origin_NxT)
        origin_NxT = jnp.where(tokens_NxT == EOS, draft.passes_N[:, None], origin_NxT)
        score_N = draft.confidence_NxT.mean(-1, where=mask) + self.length_bonus * kept.sum(-1)
        found = Hypotheses(tokens_NxT, score_N, origin_NxT)
        return jax.tree.map(lambda a: a.reshape(-1, self.lengths, *a.shape[1:]), found)


class _Draft(NamedTuple):
    tokens_NxT: jax.Array
    confidence_NxT: jax.Array  # log-probability
    origin_NxT: jax.Array
    passes_N: jax.Array


def remasked(confidence_NxT: jax.Array, mask_NxT: jax.Array, left: jax.Array, of: int) -> jax.Array:
    """The least confident slots, with `left` passes to go `of` them all."""
    return lowest(confidence_NxT, mask_NxT, mask_NxT.sum(-1) * left // of)


@part
@dataclass(frozen=True)
class MaskPredict(_Iterative):
    """Ghazvininejad et al. 2019: each pass writes the least confident slots anew, ever fewer."""

    decoder = Masked

    lengths: int = 5
    merge: bool = False  # reduce each run of one piece to a single one

    def fill(
        self, model: Model, teacher: Model | None, source: Source, plan: Plan | None, width: int
    ) -> Hypotheses:
        embedding, head = model.shortlisted(source), model.head
        run = model.decoder.stack.reader(source)
        canvas = self._canvas(model, source, plan, width)
        mask = canvas.mask_NxT

        def rewrite(done: jax.Array, draft: _Draft) -> _Draft:
            hidden = remasked(draft.confidence_NxT, mask, self.iterations - done, self.iterations)
            inputs = reveal(canvas, embedding, draft.tokens_NxT, ~hidden).inputs_NxTxD
            new = (*head.best(embedding, run(inputs, mask[:, None])), done + 1)
            tokens, confidence, origin = (
                jnp.where(hidden, *pair) for pair in zip(new, draft, strict=False)
            )
            return _Draft(tokens, confidence, origin, draft.passes_N + 1)

        nothing = jnp.zeros(mask.shape, jnp.int32)
        start = _Draft(nothing, jnp.zeros(mask.shape), nothing, nothing[:, 0])
        draft = jax.lax.fori_loop(0, self.iterations, rewrite, start)
        kept = mask & ~model.stutters(draft.tokens_NxT) if self.merge else mask
        return self._found(draft, mask, kept)


@part
@dataclass(frozen=True)
class Refine(_Iterative):
    """Lee et al. 2018: the refiner rewrites every slot, and at the end repeats are merged."""

    version = 2
    decoder = Refining

    adaptive: bool = False  # a sentence stops at the first pass that changes none of its tokens
    spare: float = 0.0  # a share of slots beyond the predicted length, for those that merging takes

    def plan(self, model: Model, source: Source) -> Plan:
        plan = super().plan(model, source)
        spare_BxK = jnp.round(max(self.spare, 0) * plan.length_BxK).astype(int)
        return plan._replace(length_BxK=plan.length_BxK + spare_BxK)

    def fill(
        self, model: Model, teacher: Model | None, source: Source, plan: Plan | None, width: int
    ) -> Hypotheses:
        embedding, decoder, head = model.shortlisted(source), model.decoder, model.head
        canvas, run = self._canvas(model, source, plan, width), decoder.refiner.reader(source)
        mask = canvas.mask_NxT
        Loop = tuple[_Draft, jax.Array, jax.Array]

        def rewrite(loop: Loop) -> Loop:
            draft, states, open_N = loop
            new = run(states + embedding.sequence(draft.tokens_NxT), mask[:, None])
            tokens, confidence = head.best(embedding, new)
            passes_N = draft.passes_N + open_N
            # Handed on for more passes than in training, states drift and spoil right tokens.
            states = jnp.where(passes_N[:, None, None] <= len(decoder.corruption), new, states)
            changed = mask & open_N[:, None] & (tokens != draft.tokens_NxT)
            draft = _Draft(
                jnp.where(changed, tokens, draft.tokens_NxT),
                jnp.where(open_N[:, None], confidence, draft.confidence_NxT),
                jnp.where(changed, passes_N[:, None], draft.origin_NxT),
                passes_N,
            )
            open_N = changed.any(-1) if self.adaptive else open_N
            return draft, states, open_N & (passes_N < self.iterations)

        states, ones = decoder.states(canvas, source), jnp.ones(mask.shape, jnp.int32)
        tokens, confidence = head.best(embedding, states)
        first = _Draft(tokens, confidence, ones, ones[:, 0])
        start = first, states, first.passes_N < self.iterations
        draft, _, _ = jax.lax.while_loop(lambda loop: loop[2].any(), rewrite, start)
        return self._found(draft, mask, mask & ~model.stutters(draft.tokens_NxT))
