"""What a latent learns from besides the text: some numbers for each target token."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from natjax.data.corpus import Corpus
from natjax.data.rows import Rows
from natjax.data.tokenizer import Tokenizer


class Encoded(NamedTuple):
    """The pairs that a model really trains on."""

    corpus: Corpus
    tokenizer: Tokenizer
    sources: Rows
    targets: Rows


@dataclass(frozen=True)
class Tagger:
    """It yields an array [tokens, columns] for each target, EOS included.

    It may add names to `labels` as it goes, for the latent to keep.
    """

    @property
    def columns(self) -> int:
        return 1

    def describe(self) -> str:
        raise NotImplementedError

    def file_name(self, pair: tuple[str, str]) -> str:
        """The file in a corpus's folder that replaces `make`, with a line for each pair."""
        raise NotImplementedError

    def check(self, corpus: Corpus) -> None:
        """Raise `Unavailable` if `make` lacks something that has to be installed."""

    def make(self, text: Encoded, labels: dict[str, int]) -> Iterable[np.ndarray]:
        raise NotImplementedError

    def read(
        self, line: str, source: list[str], target: list[str], labels: dict[str, int]
    ) -> np.ndarray:
        """The tags from a line of the user's file, given the text of each side's pieces."""
        raise NotImplementedError


def owners(pieces: list[str], word_ends: list[int]) -> np.ndarray:
    """The word in which each piece starts, where words end at these offsets into the text."""
    starts = np.cumsum([0, *map(len, pieces[:-1])])[: len(pieces)]
    return np.minimum(np.searchsorted(word_ends, starts, "right"), len(word_ends) - 1)
