"""Word alignment, which gives each target piece exactly one source piece.

The model is fast_align (Dyer, Chahuneau and Smith 2013), as sil-thot implements it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from natjax.data.streams import in_groups
from natjax.data.tagger import Encoded, Tagger, owners
from natjax.errors import UserError, require, require_positive
from natjax.spec import part

Pair = tuple[Sequence[str], Sequence[str]]
UNLINKED = -1
_AT_ONCE = 1000


@part
@dataclass(frozen=True)
class Aligner(Tagger):
    passes: int = 4  # of EM
    # Pairs of a source and a target token that the model learns from, which bounds its time and
    # memory. A larger corpus is sampled, and then all of it is aligned.
    cells: int = 100_000_000

    def __post_init__(self) -> None:
        require_positive(self, "passes", "cells")

    def describe(self) -> str:
        return "Aligning"

    def file_name(self, pair: tuple[str, str]) -> str:
        return f"train.{pair[0]}-{pair[1]}.align"

    def make(self, text: Encoded, labels: dict[str, int]) -> Iterator[np.ndarray]:
        sources, targets = text.sources, text.targets
        order = np.random.default_rng(0).permutation(len(sources))
        cells = (sources.lengths * targets.lengths)[order].cumsum()
        sample = np.sort(order[: max(np.searchsorted(cells, self.cells), 1)])

        def pairs(indices: Iterable[int]) -> Iterator[Pair]:
            for i in indices:
                yield [*map(str, sources[i][:-1])], [*map(str, targets[i][:-1])]

        links = self.links(pairs(sample), pairs(range(len(sources))))
        return map(completed, links, sources.lengths - 1)

    def links(self, training: Iterable[Pair], pairs: Iterable[Pair]) -> Iterator[np.ndarray]:
        """Learn from `training`; give each target token of `pairs` a source index or UNLINKED."""
        from thot.alignment import FastAlignModel

        model = FastAlignModel()
        model.variational_bayes = True
        for pair in training:
            model.add_sentence_pair(*pair)
        model.start_training()
        for _ in range(self.passes):
            model.train()
        model.end_training()
        for some in in_groups(pairs, _AT_ONCE):
            found = model.get_best_alignments(*zip(*some, strict=True))
            for (_, target), (_, matrix) in zip(some, found, strict=True):
                # The matrix is empty for a pair past the library's limit on length.
                source_index, target_index = matrix.to_numpy().nonzero()
                links = np.full(len(target), UNLINKED)
                links[target_index] = source_index
                yield links

    def read(
        self, line: str, source: list[str], target: list[str], labels: dict[str, int]
    ) -> np.ndarray:
        """A target word's pieces are spread over those of the source words it is linked to."""
        source_word, target_word = (owners(side, _word_ends(side)) for side in (source, target))
        counts = source_word[-1] + 1, target_word[-1] + 1
        linked = np.zeros(counts, bool)
        for link in line.split():
            if not (match := re.fullmatch(r"([0-9]{1,9})-([0-9]{1,9})", link)):
                raise UserError(f"'{link[:40]}' is not a link. Write them like 0-0 1-2.")
            i, j = map(int, match.groups())
            require(
                i < counts[0] and j < counts[1],
                f"the link {link} does not fit a pair of {counts[0]} and {counts[1]} words. Links "
                "are source-target, count from 0, and refer to the words between spaces.",
            )
            linked[i, j] = True
        links = np.full(len(target), UNLINKED)
        for j in np.flatnonzero(linked.any(0)).tolist():
            theirs, ours = np.flatnonzero(linked[source_word, j]), np.flatnonzero(target_word == j)
            links[ours] = theirs[np.arange(len(ours)) * len(theirs) // len(ours)]
        return completed(links, len(source))


def completed(links: np.ndarray, source_length: int) -> np.ndarray:
    """Link every token, and EOS to EOS, so that fertilities add up to the target's length.

    An unlinked token is mostly a function word, and joins the next linked one.
    """
    linked = np.flatnonzero(links != UNLINKED)
    tokens = np.arange(len(links))
    if len(linked):
        links = links[linked[np.minimum(np.searchsorted(linked, tokens), len(linked) - 1)]]
    else:
        links = tokens * source_length // len(links)
    return np.append(links, source_length)[:, None]


def _word_ends(pieces: list[str]) -> list[int]:
    return [word.end() for word in re.finditer("[^ ]+", "".join(pieces))]
