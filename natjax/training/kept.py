"""The weights that a run keeps from its validations, and which of them it ends with."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from natjax.console import say
from natjax.structs import Params
from natjax.training.checkpoints import Standing
from natjax.training.schedule import Schedule


class Kept(NamedTuple):
    best: Params
    recent: tuple[Params, ...]  # newest first, and only where they are to be averaged

    @classmethod
    def starting(cls, params: Params, schedule: Schedule) -> "Kept":
        return cls(params, (params,) * schedule.average if schedule.average > 1 else ())

    def after(self, weights: Params, bleu: float, standing: Standing) -> "Kept":
        """With one more validation, which `standing` records."""
        standing.validations += 1
        standing.since_best = 0 if bleu > standing.val_bleu else standing.since_best + 1
        if is_best := bleu >= standing.val_bleu:
            standing.val_bleu, standing.best_step = bleu, standing.step
        return Kept(weights if is_best else self.best, (weights, *self.recent)[: len(self.recent)])

    def chosen(self, standing: Standing, validate: Callable[[Params], float]) -> Params:
        """The mean of the recent weights, unless the best single ones validate better."""
        if len(recent := self.recent[: standing.validations]) < 2:
            return self.best
        mean = jax.tree.map(lambda *arrays: np.mean(arrays, 0), *recent)
        bleu = validate(mean)
        say(f"  mean of the last {len(recent)}: val_bleu {bleu:.2f}, best {standing.val_bleu:.2f}")
        if bleu < standing.val_bleu:
            return self.best
        standing.val_bleu = bleu
        return mean


def is_stale(standing: Standing, schedule: Schedule) -> bool:
    return schedule.patience is not None and standing.since_best >= schedule.patience
