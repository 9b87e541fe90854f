"""The one training loop. It resumes from whatever its folder holds."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np

from natjax.console import duration, progress, say
from natjax.data.batching import Batches, ahead
from natjax.errors import require
from natjax.models.model import Model
from natjax.runtime import replicate, shard_rows, training_precision, trim_heap
from natjax.structs import PAD, Params, Terms
from natjax.training.checkpoints import Checkpoints, Standing
from natjax.training.log import Log
from natjax.training.schedule import Schedule
from natjax.training.step import Clock, State, complete, fresh_state, train_step

CHECKPOINT_SECONDS = 60
# The host waits for the device only this often.
LOG_STEPS = 25


@dataclass
class Training:
    model: Model
    schedule: Schedule
    batches: Batches
    validate: Callable[[Params], float]
    folder: Path

    @property
    def steps(self) -> int:
        return self.schedule.steps or math.ceil(self.schedule.epochs * self.batches.per_epoch)

    def run(self, inherited: Params) -> tuple[Params, Standing]:
        """Train from any `inherited` weights, and return those with the best validation BLEU."""
        with closing(Checkpoints(self.folder / "checkpoints")) as checkpoints:
            standing = checkpoints.standing()
            if standing.step:
                say(f"  resuming from step {standing.step}")
            with closing(Log(self.folder, standing.step)) as log:
                params = replicate(inherited)
                for model, steps in self._phases():
                    if standing.step <= steps.stop:
                        params = self._run_phase(model, steps, params, standing, checkpoints, log)
        return params, standing

    def _phases(self) -> list[tuple[Model, range]]:
        """Each phase's steps. Rounding down leaves the last phase at least one."""
        models, shares = zip(*self.model.phases(), strict=True)
        ends = [int(share * self.steps) for share in itertools.accumulate(shares[:-1])]
        spans = itertools.starmap(range, itertools.pairwise([0, *ends, self.steps]))
        return [(model, span) for model, span in zip(models, spans, strict=True) if span]

    def _run_phase(
        self,
        model: Model,
        steps: range,
        params: Params,
        standing: Standing,
        checkpoints: Checkpoints,
        log: Log,
    ) -> Params:
        """A phase starts with a fresh optimizer. Only the last one is validated."""
        began, saved = time.monotonic() - standing.seconds, time.monotonic()
        first = shard_rows(next(self.batches.starting_at(steps.start)))
        params = complete(model, params, first, self.schedule.seed)
        state: State = replicate(fresh_state(self.schedule.weight_decay, params))
        best = jax.tree.map(np.array, state.params)
        if standing.step > steps.start:
            state, best = checkpoints.restore(state)

        is_last = steps.stop == self.steps
        marks = np.linspace(steps.start, steps.stop, self.schedule.validations + 1)[1:]
        validations = {math.ceil(mark) for mark in marks} if is_last else set()
        pauses = {*range(0, steps.stop, LOG_STEPS), *validations, steps.stop}
        stretches = self._stretches(model, steps, state, standing, pauses)
        with progress("training", self.steps, standing.step) as report:
            for state, record in stretches:
                if standing.step in validations:
                    record["val_bleu"] = self.validate(state.params)
                    if record["val_bleu"] >= standing.val_bleu:
                        best = jax.tree.map(np.array, state.params)
                        standing.val_bleu, standing.best_step = record["val_bleu"], standing.step
                    figures = ", ".join(f"{name} {value:.2f}" for name, value in record.items())
                    say(f"  step {standing.step}: {figures} ({duration(time.monotonic() - began)})")
                standing.seconds = time.monotonic() - began
                rate = self.schedule.rate(standing.step - 1, self.steps, steps.start)
                log.write(standing.step, **record, learning_rate=rate, seconds=standing.seconds)
                report(standing.step)
                if standing.step == steps.stop or time.monotonic() - saved > CHECKPOINT_SECONDS:
                    checkpoints.save(state, best, standing)
                    saved = time.monotonic()
        return best if is_last else state.params

    def _stretches(
        self, model: Model, steps: range, state: State, standing: Standing, pauses: set[int]
    ) -> Iterator[tuple[State, dict[str, float]]]:
        """Step without waiting for the device, and give the state and mean losses at each pause."""
        schedule, precision = self.schedule, training_precision()
        hosted = self.batches.starting_at(standing.step)
        stream = ahead((shard_rows(b), int((b.target_BxT != PAD).sum())) for b in hosted)
        pending: list[Terms] = []
        shapes: set[tuple[int, int]] = set()
        for step in range(standing.step, steps.stop):
            batch, tokens = next(stream)
            rate = schedule.rate(step, self.steps, steps.start)
            clock = Clock(schedule.seed, step, rate, (step - steps.start) / len(steps))
            state, terms = train_step(model, schedule.weight_decay, precision, state, batch, clock)
            if batch.source_BxS.shape not in shapes:
                shapes.add(batch.source_BxS.shape)
                trim_heap()
            pending.append(terms)
            standing.step += 1
            standing.target_tokens += tokens
            if standing.step in pauses:
                yield state, _means(pending, standing.step)
                pending.clear()


def _means(pending: list[Terms], step: int) -> dict[str, float]:
    """Each term per token over the latest steps, and `loss`, their weighted sum."""
    sums = jax.tree.map(lambda *values: np.mean(values), *jax.device_get(pending))
    means = {name: float(term.total / term.tokens) for name, term in sums.items()}
    loss = sum(float(sums[name].weight) * mean for name, mean in means.items())
    require(
        math.isfinite(loss),
        f"The loss is not finite at step {step}. Lower it with --set schedule.learning_rate=R.",
    )
    return {"loss": loss, **means}
