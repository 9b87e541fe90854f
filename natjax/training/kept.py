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
        best = standing.val_bleu
        if len(recent := self.recent[: standing.validations]) > 1:
            mean = jax.tree.map(lambda *arrays: np.mean(arrays, 0), *recent)
            bleu = validate(mean)
            say(f"  mean of the last {len(recent)}: val_bleu {bleu:.2f}, best {best:.2f}")
            if bleu >= best:
                standing.val_bleu = bleu
                return mean
        if standing.best_step == 0:
            say(f"  the starting weights are kept: nothing beat their {best:.2f}")
        return self.best


def is_stale(standing: Standing, schedule: Schedule) -> bool:
    return schedule.patience is not None and standing.since_best >= schedule.patience
