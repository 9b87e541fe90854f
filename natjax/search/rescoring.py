"""Letting the teacher choose among the candidates of any search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp

from natjax.models.model import Model
from natjax.search.base import Candidate, Search
from natjax.spec import part
from natjax.structs import IMPOSSIBLE, PAD, Hypotheses, Plan, Source


def reranked(found: Hypotheses, log_prob_N: jax.Array, length_penalty: float) -> Hypotheses:
    """The candidates scored by these log-probabilities over their length."""
    length_BxK = (found.tokens_BxKxT != PAD).sum(-1)
    score_BxK = log_prob_N.reshape(length_BxK.shape) / length_BxK**length_penalty
    return found._replace(
        score_BxK=jnp.where(found.score_BxK > IMPOSSIBLE / 2, score_BxK, IMPOSSIBLE)
    )


@part
@dataclass(frozen=True)
class Rescored(Search):
    """The teacher scores them all in one teacher-forced pass."""

    among: Search
    length_penalty: float = 1.0

    @property
    def plans(self) -> bool:  # type: ignore[override]
        return self.among.plans

    @property
    def candidates(self) -> int:
        return self.among.candidates

    @property
    def needs_teacher(self) -> bool:
        return True

    def _with_candidates(self, model: Model, count: int) -> Search:
        return replace(self, among=self.among.widened(model, count))

    def check(self, model: Model) -> None:
        self.among.check(model)

    def plan(self, model: Model, source: Source) -> Plan:
        return self.among.plan(model, source)

    def fill(
        self, model: Model, teacher: Model | None, source: Source, plan: Plan | None, width: int
    ) -> Hypotheses:
        assert teacher is not None
        found = self.among.fill(model, teacher, source, plan, width)
        tokens_NxT = found.tokens_BxKxT.reshape(found.score_BxK.size, -1)
        log_prob_N = teacher.score(source.ids_BxS, tokens_NxT, source.context)
        return reranked(found, log_prob_N, self.length_penalty)

    def explain(
        self, model: Model, source: Sequence[str], output: Sequence[str], candidate: Candidate
    ) -> dict[str, Any]:
        return self.among.explain(model, source, output, candidate)

    def passes(self, model: Model, candidate: Candidate) -> int:
        return self.among.passes(model, candidate) + 1
