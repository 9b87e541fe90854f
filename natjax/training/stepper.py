"""Running the compiled step: a program for each shape, and an account of the steps taken."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from natjax.errors import require
from natjax.runtime import compiled, cores
from natjax.structs import Batch, Params, Terms
from natjax.training.checkpoints import Standing
from natjax.training.step import Clock, Recipe, State, train_step

MOST_SKIPPED_IN_A_ROW = 20


def _shapes(batch: Batch) -> tuple[int, ...]:
    return *batch.source_BxS.shape, *batch.target_BxT.shape


class Stepper:
    def __init__(
        self, recipe: Recipe, state: State, teacher_params: Params | None, standing: Standing
    ) -> None:
        self.state, self._recipe, self._teacher_params = state, recipe, teacher_params
        self._standing = standing
        self._programs: dict[Any, Any] = {}
        self._running: Any = None
        self._finished: list[Terms] = []
        self._skipped_in_a_row = 0

    def compile(self, batches: list[Batch]) -> None:
        """A program for each batch's shape. Compiling one keeps little more than a core busy."""
        arguments = self._recipe, self.state, self._teacher_params
        lowered = (train_step.lower(*arguments, batch, Clock(0, 0, 0.0, 0.0)) for batch in batches)
        with ThreadPoolExecutor(cores()) as workers:
            programs = workers.map(compiled, lowered)
            self._programs = dict(zip(map(_shapes, batches), programs, strict=True))

    def step(self, batch: Batch, clock: Clock) -> None:
        """Start a step and then wait for the one before, so the device never idles."""
        program = self._programs[_shapes(batch)]
        self.state, started = program(self.state, self._teacher_params, batch, clock)
        self._settle()
        self._running = started
        self._standing.step += 1

    def losses(self) -> dict[str, float]:
        """Each term per token since the last call, and `loss`, their weighted sum."""
        self._settle()
        if not self._finished:
            return {}
        sums = jax.tree.map(lambda *values: np.mean(values), *self._finished)
        self._finished.clear()
        means = {name: float(term.total / max(term.tokens, 1e-9)) for name, term in sums.items()}
        return {"loss": sum(float(sums[n].weight) * mean for n, mean in means.items()), **means}

    def _settle(self) -> None:
        if self._running is None:
            return
        (terms, is_finite), self._running = jax.device_get(self._running), None
        self._skipped_in_a_row = 0 if is_finite else self._skipped_in_a_row + 1
        self._standing.skipped_steps += not is_finite
        if is_finite:
            self._finished.append(terms)
            self._standing.target_tokens += int(terms["tokens"].tokens)
            self._standing.too_long += int(terms["too_long"].total) if "too_long" in terms else 0
        require(
            self._skipped_in_a_row < MOST_SKIPPED_IN_A_ROW,
            f"The loss or its gradient was not finite for {MOST_SKIPPED_IN_A_ROW} steps in a row, "
            f"up to step {self._standing.step}. Lower schedule.learning_rate with --set, or "
            "teacher.schedule.learning_rate if this is the teacher.",
        )
