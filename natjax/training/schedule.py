"""How long and how fast to train."""

from dataclasses import dataclass

from natjax.errors import require, require_fraction, require_positive
from natjax.spec import operational


@dataclass(frozen=True)
class Memory:
    """Ways to fit a step into less memory. A run resumes under any of them."""

    accumulate: int = 1  # parts that a batch is run in, one after another
    rematerialize: bool = False  # keep only each layer's input, and run the layer again backwards
    shard_weights: bool = False  # split weights and optimizer state over the devices

    def __post_init__(self) -> None:
        require_positive(self, "accumulate")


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
    memory: Memory = operational(Memory())
    patience: int | None = None  # stop after so many validations in a row without a new best
    average: int = 1  # also try the mean of the weights at the last so many validations
    profile: str | None = operational(None)  # a folder for a trace of a few steps

    def __post_init__(self) -> None:
        require_positive(self, "epochs", "steps", "batch_tokens", "shapes", "learning_rate")
        require_positive(self, "decay", "validations", "patience", "average")
        require_fraction(self, "warm_up", "weight_decay")
        require(0 <= self.seed < 2**31, f"The seed must be from 0 to 2^31 - 1, not {self.seed}.")

    def rate(self, step: int, steps: int, phase_start: int) -> float:
        """Each phase warms up anew, because its optimizer is fresh."""
        rise = (step - phase_start + 1) / max(self.warm_up * steps, 1)
        return self.learning_rate * min(1, rise, (1 - step / steps) / self.decay)
