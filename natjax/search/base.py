"""What every search provides. Models arrive bound to their weights, inside a compiled call."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from natjax.errors import require
from natjax.models.model import Decoder, Model
from natjax.structs import Hypotheses, Plan, Source


@dataclass(frozen=True)
class Search:
    """Decoding is `plan`, a read of the longest planned length, and `fill` at a width to match.

    A search with no plan takes its width from the source's and is a single call.
    """

    decoder: ClassVar[type[Decoder]]
    plans: ClassVar[bool] = False

    @property
    def candidates(self) -> int:
        """Rows that each sentence takes in the decoder."""
        return 1

    @property
    def needs_teacher(self) -> bool:
        return False

    def check(self, model: Model) -> None:
        require(
            isinstance(model.decoder, self.decoder),
            f"The search {type(self).__name__} needs a {self.decoder.__name__} decoder, "
            f"and the model's is {type(model.decoder).__name__}.",
        )

    def plan(self, model: Model, source: Source) -> Plan:
        raise NotImplementedError

    def fill(
        self, model: Model, teacher: Model | None, source: Source, plan: Plan | None, width: int
    ) -> Hypotheses:
        raise NotImplementedError

    def explain(
        self, model: Model, source: Sequence[str], output: Sequence[str], choice: Sequence[int]
    ) -> dict[str, Any]:
        """What lay behind a candidate, as named lists of pairs. Here the model has no weights."""
        return {}

    def passes(self, model: Model, length: int, choice: Sequence[int]) -> int:
        """How many times in sequence a decoder ran to write `length` tokens."""
        return 1
