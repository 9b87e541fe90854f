"""How long and how fast to train, and the optimizer that follows from it."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import optax

from natjax.errors import require, require_fraction, require_positive
from natjax.layers.products import is_block_matrix
from natjax.structs import Params


@dataclass(frozen=True)
class Schedule:
    epochs: float = 1.0
    steps: int | None = None  # wins over `epochs` when set
    batch_tokens: int = 1536  # slots on the longer side of a batch, padding included
    shapes: int = 8  # batch shapes at most; each is compiled once
    learning_rate: float = 4e-3
    warm_up: float = 0.04  # share of the run over which the rate rises from zero
    decay: float = 0.67  # share of the run over which it falls back to zero
    weight_decay: float = 0.1
    validations: int = 5
    seed: int = 0

    def __post_init__(self) -> None:
        require_positive(self, "epochs", "steps", "batch_tokens", "shapes", "learning_rate")
        require_positive(self, "decay", "validations")
        require_fraction(self, "warm_up", "weight_decay")
        require(0 <= self.seed < 2**31, f"The seed must be from 0 to 2^31 - 1, not {self.seed}.")

    def rate(self, step: int, steps: int, phase_start: int) -> float:
        """Each phase warms up anew, because its optimizer is fresh."""
        rise = (step - phase_start + 1) / max(self.warm_up * steps, 1)
        return self.learning_rate * min(1, rise, (1 - step / steps) / self.decay)


def optimizer(weight_decay: float) -> optax.GradientTransformation:
    """Muon on the blocks' matrices and AdamW on the rest, at rate 1: the step scales it."""

    def matrices(params: Params) -> Params:
        stacked = optax.contrib.MuonDimensionNumbers(reduction_axis=1, output_axis=2)
        return jax.tree.map_with_path(
            lambda path, leaf: stacked if is_block_matrix(path, leaf) else None, params
        )

    muon = optax.contrib.muon(
        learning_rate=1.0,
        # This preconditioner saves one of the usual five Newton-Schulz steps.
        preconditioning="aol",
        ns_steps=4,
        weight_decay=weight_decay,
        adam_b2=0.98,
        adam_weight_decay=weight_decay / 2,
        muon_weight_dimension_numbers=matrices,
        consistent_rms=0.2,
    )
    return optax.chain(optax.clip_by_global_norm(1.0), muon)
