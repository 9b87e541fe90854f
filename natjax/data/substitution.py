"""Random aligned substitution (Lin et al. 2020, arXiv:2010.03142), and its dictionaries."""

import itertools
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from natjax.data.alignment import UNLINKED, Aligner
from natjax.data.corpus import Pairs
from natjax.data.stems import words
from natjax.data.text import stream_lines
from natjax.data.tokenizer import tidy
from natjax.errors import require

Word = tuple[str, str]  # a language, and its spelling
_QUOTED = re.compile(r'^"(.+)"$')
_LEAST_LINKS = 3
_LONGEST = 100  # words; the aligner's time is quadratic


def read_dictionary(path: Path) -> list[tuple[str, str]]:
    """A word and one of its translations on each line, as in MUSE or a spreadsheet's export."""
    entries = []
    for number, line in enumerate(stream_lines(path), 1):
        cells = (tidy(cell) for cell in line.split("\t" if "\t" in line.strip() else None))
        found = [_QUOTED.sub(r"\1", cell) for cell in cells if cell]
        require(
            len(found) in (0, 2),
            f"{path}, line {number}, is not a word and one translation. Put a space between "
            "them, or a tab if either has spaces of its own.",
        )
        if found:
            entries.append((found[0], found[1]))
    require(bool(entries), f"{path} has no entry. Remove it to have a dictionary induced.")
    return entries


def induce(text: Pairs) -> list[tuple[str, str]]:
    """The words that the aligner links to each other more often than to any other."""
    split = ([words().findall(tidy(line)) for line in pair] for pair in text.stream())
    pairs = [(s, t) for s, t in split if 0 < len(s) <= _LONGEST and 0 < len(t) <= _LONGEST]
    counts = Counter(
        (source[link], word)
        for (source, target), links in zip(pairs, Aligner().links(pairs, pairs), strict=True)
        for word, link in zip(target, links, strict=True)
        if link != UNLINKED
    )
    ranked = [pair for pair, count in reversed(counts.most_common()) if count >= _LEAST_LINKS]
    forward, backward = dict(ranked), {target: source for source, target in ranked}
    return [(source, target) for source, target in forward.items() if backward[target] == source]


class Dictionary:
    """Each word's synonyms in the other languages, those through a third one included."""

    def __init__(self, entries: Iterable[tuple[Word, Word]]) -> None:
        linked: dict[Word, set[Word]] = defaultdict(set)
        for one, other in entries:
            linked[one].add(other)
            linked[other].add(one)
        self._synonyms: dict[Word, list[str]] = {}
        for word, near in linked.items():
            found = itertools.chain(near, *(linked[other] for other in near))
            self._synonyms[word] = sorted({text for language, text in found if language != word[0]})

    def substituted(self, line: str, language: str, rate: float, rng: random.Random) -> str:
        """Each word that has an entry, as written or in lower case, is replaced at this rate."""

        def replaced(word: Any) -> str:
            choices = self._synonyms.get((language, word[0])) or self._synonyms.get(
                (language, word[0].lower())
            )
            return rng.choice(choices) if choices and rng.random() < rate else word[0]

        return words().sub(replaced, line)
