"""Greedy and beam search for an autoregressive decoder."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from natjax.beam import Step, beam_search, greedy_search
from natjax.errors import require_positive
from natjax.models.left_to_right import LeftToRight
from natjax.models.model import Model
from natjax.search.base import Search
from natjax.spec import part
from natjax.structs import Hypotheses, Plan, Source

# Tokens allowed beyond `Model.stretch` times the source's, since short sentences vary most.
SLACK = 10


@part
@dataclass(frozen=True)
class Greedy(Search):
    decoder = LeftToRight

    def fill(
        self, model: Model, teacher: Model | None, source: Source, plan: Plan | None, width: int
    ) -> Hypotheses:
        limits = [math.ceil(model.stretch * length) + SLACK for length in range(width + 1)]
        limit_B = jnp.asarray([0, *limits[1:]])[source.length_B]
        rows = len(limit_B) * self.candidates
        cache, step = model.decoder.start(model.shared, source, rows, limits[-1])
        return self.run(step, cache, limit_B, limits[-1])

    def run(self, step: Step, state: Any, limit_B: jax.Array, width: int) -> Hypotheses:
        return greedy_search(step, state, limit_B, width)

    def passes(self, model: Model, length: int, choice: Sequence[int]) -> int:
        return length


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
