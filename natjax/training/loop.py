"""The one training loop. It resumes from whatever its folder holds."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from natjax import hosts, sharding
from natjax.console import duration, progress, say
from natjax.data.batching import Batches
from natjax.data.streams import ahead
from natjax.interruptions import Interruptions, stop
from natjax.models.model import Model, Trained
from natjax.runtime import memory_advice, profiling, training_precision
from natjax.structs import Params
from natjax.training.checkpoints import Checkpoints, Standing
from natjax.training.kept import Kept, is_stale
from natjax.training.log import Log
from natjax.training.objectives import Objective
from natjax.training.schedule import Schedule
from natjax.training.step import Clock, Recipe, complete, fresh_state
from natjax.training.stepper import Stepper

CHECKPOINT_SECONDS = 60
# Where saving is slow, checkpoints are spaced so that it takes this share of the time at most.
SAVING_SHARE = 0.05
LOG_STEPS = 25
PROFILED_STEPS = 5
_OUT_OF_MEMORY = (
    "Training ran out of memory. Split each batch with --set size.schedule.memory.accumulate=N, or "
    "set size.schedule.memory.rematerialize or size.schedule.memory.shard_weights to true."
)


@dataclass
class Training:
    model: Model
    schedule: Schedule
    batches: Batches
    validate: Callable[[Params], float]
    folder: Path
    objective: Objective = Objective()
    teacher: Trained | None = None
    is_tuning: bool = False

    @property
    def steps(self) -> int:
        return self.schedule.steps or math.ceil(self.schedule.epochs * self.batches.per_epoch)

    def run(self, inherited: Params) -> tuple[Params, Standing]:
        """Train from any `inherited` weights, and return those with the best validation BLEU."""
        checkpoints = Checkpoints(self.folder / "checkpoints")
        standing, params = checkpoints.latest(), inherited
        if standing.step:
            say(f"  resuming from step {standing.step}")
        with closing(Log(self.folder, standing.step)) as log, memory_advice(_OUT_OF_MEMORY):
            for model, steps in self._phases():
                if standing.step <= steps.stop:
                    params = self._run_phase(model, steps, params, standing, checkpoints, log)
        if standing.skipped_steps:
            say(f"  {standing.skipped_steps} steps were skipped, since they were not finite")
        if standing.too_long:
            say(
                f"  {standing.too_long} times a pair was left out as too long for its lattice; "
                "--set model.decoder.latent.factor=N makes more room"
            )
        return params, standing

    def _phases(self) -> list[tuple[Model, range]]:
        """Each phase's steps. Rounding down leaves the last phase at least one."""
        phases = [(self.model, 1.0)] if self.is_tuning else self.model.phases()
        models, shares = zip(*phases, strict=True)
        ends = [int(share * self.steps) for share in itertools.accumulate(shares[:-1])]
        spans = itertools.starmap(range, itertools.pairwise([0, *ends, self.steps]))
        return [(model, span) for model, span in zip(models, spans, strict=True) if span]

    def _start(
        self,
        model: Model,
        steps: range,
        params: Params,
        standing: Standing,
        checkpoints: Checkpoints,
    ) -> tuple[Stepper, Kept]:
        """A phase's stepper and kept weights. Its optimizer is fresh, unless it resumes."""
        schedule, (teacher, teacher_params) = self.schedule, self.teacher or (None, None)
        recipe = Recipe(
            model,
            schedule.weight_decay,
            training_precision(),
            sharding.mesh(),
            schedule.memory,
            self.objective,
            teacher,
        )
        first = sharding.place_rows(next(self.batches.starting_at(steps.start)))
        arguments = model, sharding.place(params), first, schedule.seed
        if standing.step > steps.start:
            like = fresh_state.eval_shape(recipe, complete.eval_shape(*arguments))
            state, kept = checkpoints.restore((like, Kept.starting(like.params, schedule)))
            state = sharding.place(state, schedule.memory.shard_weights)
        else:
            state = fresh_state(recipe, complete(*arguments))
            kept = Kept.starting(sharding.fetch(state.params), schedule)
        return Stepper(recipe, state, sharding.place(teacher_params), standing), kept

    def _run_phase(
        self,
        model: Model,
        steps: range,
        params: Params,
        standing: Standing,
        checkpoints: Checkpoints,
        log: Log,
    ) -> Params:
        """Only the last phase is validated."""
        schedule, entered = self.schedule, time.monotonic()
        began = entered - standing.seconds
        stepper, kept = self._start(model, steps, params, standing, checkpoints)
        left = range(0) if is_stale(standing, schedule) else range(standing.step, steps.stop)
        if left:
            stepper.compile(sharding.place_rows(self.batches.blanks()))
            say(f"  compiled in {duration(time.monotonic() - entered)}")
        if standing.step == 0 and self.is_tuning:
            standing.val_bleu = self.validate(kept.best)  # fine-tuning has to beat where it starts

        is_last = steps.stop == self.steps
        marks = np.linspace(steps.start, steps.stop, schedule.validations + 1)[1:]
        validations = {math.ceil(mark) for mark in marks} if is_last else set()
        stream = ahead(map(sharding.place_rows, self.batches.starting_at(standing.step)))
        due = time.monotonic() + CHECKPOINT_SECONDS
        with progress("training", self.steps, standing.step) as report, Interruptions() as caught:
            for step in _profiled(left, schedule.profile):
                rate = schedule.rate(step, self.steps, steps.start)
                stepper.step(
                    next(stream),
                    Clock(schedule.seed, step, rate, (step - steps.start) / len(steps)),
                )
                report(now := standing.step)
                is_planned = now % LOG_STEPS == 0 or now in validations or now == steps.stop
                # Several hosts have to agree, so they look at clock and signals only when they log.
                is_urgent = hosts.count() == 1 and (caught.signal or time.monotonic() > due)
                if not (is_planned or is_urgent):
                    continue

                record = stepper.losses()
                if now in validations:
                    weights = sharding.fetch(stepper.state.params)
                    record["val_bleu"] = self.validate(weights)
                    kept = kept.after(weights, record["val_bleu"], standing)
                    figures = ", ".join(f"{name} {value:.2f}" for name, value in record.items())
                    say(f"  step {now}: {figures} ({duration(time.monotonic() - began)})")
                standing.seconds = time.monotonic() - began
                log.write(now, **record, learning_rate=rate, seconds=standing.seconds)

                signal, is_due = np.max(
                    hosts.gather([caught.signal, time.monotonic() > due]), 0
                ).tolist()
                if signal or is_due or now == steps.stop or is_stale(standing, schedule):
                    started = time.monotonic()
                    checkpoints.save((sharding.fetch(stepper.state), kept), standing)
                    due = started + max(
                        CHECKPOINT_SECONDS, (time.monotonic() - started) / SAVING_SHARE
                    )
                if signal:
                    stop(signal, f"step {now}")
                if is_stale(standing, schedule):
                    say(f"  stopping early: nothing has beaten step {standing.best_step}")
                    break
        if not is_last:
            return sharding.fetch(stepper.state.params)
        return kept.chosen(standing, self.validate)


def _profiled(steps: range, folder: str | None) -> Iterator[int]:
    """The steps, of which a few after the first few are traced into `folder`."""
    yield from steps[:PROFILED_STEPS]
    with profiling(folder):
        yield from steps[PROFILED_STEPS : 2 * PROFILED_STEPS]
    yield from steps[2 * PROFILED_STEPS :]
