"""Greedy and beam search for an autoregressive decoder."""

from dataclasses import dataclass
from typing import Any

import jax

from natjax.beam import Step, beam_search, greedy_search
from natjax.errors import require_positive
from natjax.models.left_to_right import LeftToRight
from natjax.models.model import Model
from natjax.search.base import Candidate, Search, limits
from natjax.spec import part
from natjax.structs import Hypotheses, Plan, Source


@part
@dataclass(frozen=True)
class Greedy(Search):
    decoder = LeftToRight

    def fill(
        self, model: Model, teacher: Model | None, source: Source, plan: Plan | None, width: int
    ) -> Hypotheses:
        limit_B, most = limits(model, source)
        rows = len(limit_B) * self.candidates
        embedding = model.shortlisted(source)
        cache, step = model.decoder.start(embedding, source, rows, most)
        found = self.run(step, cache, limit_B, most)
        return found._replace(tokens_BxKxT=embedding.ids(found.tokens_BxKxT))

    def run(self, step: Step, state: Any, limit_B: jax.Array, width: int) -> Hypotheses:
        return greedy_search(step, state, limit_B, width)

    def passes(self, model: Model, candidate: Candidate) -> int:
        return len(candidate.ids)


@part
@dataclass(frozen=True)
class Beam(Greedy):
    beams: int = 4
    length_penalty: float = 1.0

    def __post_init__(self) -> None:
        require_positive(self, "beams")

    @property
    def candidates(self) -> int:
        return self.beams

    def run(self, step: Step, state: Any, limit_B: jax.Array, width: int) -> Hypotheses:
        return beam_search(step, state, limit_B, width, self.beams, self.length_penalty)
