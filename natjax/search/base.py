"""What every search provides. Models arrive bound to their weights, inside a compiled call."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from natjax.errors import require
from natjax.heads.base import Head
from natjax.models.model import Decoder, Model
from natjax.structs import Hypotheses, Plan, Source

# Tokens allowed beyond `Model.stretch` times the source's, since short sentences vary most.
SLACK = 10


def limits(model: Model, source: Source) -> tuple[jax.Array, int]:
    """The most tokens that each sentence may have, EOS included, and any sentence of this width."""
    lengths = range(1, source.ids_BxS.shape[1] + 1)
    each = [math.ceil(model.stretch * length) + SLACK for length in lengths]
    return jnp.asarray([0, *each])[source.length_B], each[-1]


class Candidate(NamedTuple):
    ids: list[int]  # closed by EOS
    score: float
    choice: list[int]  # its plan's
    origin: list[int]  # of each id, if the search says


@dataclass(frozen=True)
class Search:
    """Decoding is `plan`, a read of the longest planned length, and `fill` at a width to match.

    A search with no plan takes its width from the source's and is a single call.
    """

    decoder: ClassVar[type[Decoder]]
    head: ClassVar[type[Head]] = Head
    plans: ClassVar[bool] = False
    origins: ClassVar[str] = ""  # what `Hypotheses.origin_BxKxT` holds

    @property
    def candidates(self) -> int:
        """Rows that each sentence takes in the decoder."""
        return 1

    @property
    def needs_teacher(self) -> bool:
        return False

    def check(self, model: Model) -> None:
        for role, found in [("decoder", model.decoder), ("head", model.decoder.head)]:
            require(
                isinstance(found, wanted := getattr(self, role)),
                f"The search {type(self).__name__} needs a {wanted.__name__} {role}, "
                f"and the model's is {type(found).__name__}.",
            )

    def widened(self, model: Model, count: int) -> "Search":
        """This search with at least `count` candidates."""
        if count <= self.candidates:
            return self
        wider = self._with_candidates(model, count)
        require(wider is not None, f"The search {type(self).__name__} gives only one translation.")
        return wider or self

    def _with_candidates(self, model: Model, count: int) -> "Search | None":
        return None

    def plan(self, model: Model, source: Source) -> Plan:
        raise NotImplementedError

    def fill(
        self, model: Model, teacher: Model | None, source: Source, plan: Plan | None, width: int
    ) -> Hypotheses:
        raise NotImplementedError

    def explain(
        self, model: Model, source: Sequence[str], output: Sequence[str], candidate: Candidate
    ) -> dict[str, Any]:
        """What lay behind a candidate, as named lists of pairs. Here the model has no weights."""
        pairs = [*zip(output, candidate.origin, strict=False)]
        return {self.origins: pairs} if self.origins else {}

    def passes(self, model: Model, candidate: Candidate) -> int:
        """How many times in sequence a decoder ran to write it."""
        return 1
