"""The action module of Wei, Wang, Zhou, Lin and Sun 2019, arXiv:1906.02041.

Its formula could not be checked against the paper. Departure: it reads a normalised state, as
every other branch of a pre-norm block does.
"""

from dataclasses import dataclass

import jax

from natjax.errors import require_positive
from natjax.layers.block import Block, rms_norm
from natjax.layers.products import dense
from natjax.spec import part
from natjax.structs import Params


@part
@dataclass(frozen=True)
class ActingBlock(Block):
    """Each state first chooses among latent actions, and gains their expected embedding."""

    actions: int = 512

    def __post_init__(self) -> None:
        require_positive(self, "actions")
        super().__post_init__()

    def shapes(self, source_width: int | None) -> dict[str, tuple[int, ...]]:
        d, n = self.width, self.actions
        own = {"action_in": (d, n), "action_out": (n, d), "action_norm": (d,)}
        return super().shapes(source_width) | own

    def enter(self, w: Params, x: jax.Array) -> tuple[jax.Array, Params]:
        logits = dense(rms_norm(x, w["action_norm"]), w["action_in"])
        return x + dense(jax.nn.softmax(logits), w["action_out"]), {"actions": logits}
