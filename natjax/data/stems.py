"""Words as stems and suffixes, by the Snowball stemmers.

A stemmer lower-cases and respells, so it says only where to cut, and the word itself is cut there.
"""

import functools
import importlib.util
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from natjax.data.corpus import primary
from natjax.data.tokenizer import Tokenizer, tidy
from natjax.errors import Unavailable, UserError

# It ends a stem. Being a combining character, it is one that BPE joins to letters of any script.
_JOINT = "\u034f"
_LEAST_SEEN = 3


@functools.cache
def words() -> Any:
    """The pattern of a word. Python's own `\\w` leaves out combining marks."""
    import regex

    return regex.compile(r"[\p{L}\p{M}]+")


@functools.cache
def splitter(language: str) -> Callable[[str], tuple[str, str]]:
    """The function from a word to its stem and suffix."""
    if not importlib.util.find_spec("Stemmer"):
        raise Unavailable('Stems need one more package. Run `pip install ".[stems]"`.')
    import Stemmer

    try:
        Stemmer.Stemmer(primary(language))
    except KeyError:
        raise UserError(
            f"Snowball has no stemmer for '{language}'. Name the target by its ISO 639 code; the "
            f"languages are {', '.join(Stemmer.algorithms())}."
        ) from None

    @functools.lru_cache(1 << 18)
    def split(word: str) -> tuple[str, str]:
        # A new one each time, since a stemmer is not safe to share among threads.
        stem = Stemmer.Stemmer(primary(language), 0).stemWord(word.lower()) or word
        # Some stemmers drop a prefix too, and some write ss for ß.
        cut = max(word.lower().find(stem), 0) + len(stem)
        cut -= word[:cut].count("ß") * ("ß" not in stem)
        return word[:cut], word[cut:]

    return split


class StemTokenizer(Tokenizer):
    """A target's tokens are pieces of stems. A stem's last one also carries its suffix."""

    _marks = re.compile(f"([▁{_JOINT}])")

    def __init__(self, model: bytes, language: str, suffixes: Sequence[str]) -> None:
        super().__init__(model)
        self.language, self.suffixes = language, tuple(suffixes)
        self._numbers = {suffix: number for number, suffix in enumerate(suffixes)}
        self._ends = {piece for piece, name in enumerate(self.names) if _JOINT in name}

    @classmethod
    def fitted(
        cls, sources: list[str], targets: list[str], size: int, language: str, most: int
    ) -> "StemTokenizer":
        """With the `most` commonest suffixes. Any other stays on its stem."""
        split, targets = splitter(language), [*map(tidy, targets)]
        counts = Counter(split(word)[1] for line in targets for word in words().findall(line))
        common = [s for s, count in counts.most_common() if s and count >= _LEAST_SEEN]
        numbers = {suffix: number for number, suffix in enumerate(["", *common][:most])}
        # The space keeps whatever follows a stem out of its last piece.
        stems = [_cut(line, split, numbers, f"{_JOINT} ")[0] for line in targets]
        return cls(Tokenizer.learn([*sources, *stems, _JOINT], size).model, language, [*numbers])

    @property
    def settings(self) -> dict[str, Any]:
        return {"language": self.language, "suffixes": self.suffixes}

    def encode_targets(self, lines: Sequence[str]) -> list[list[int]]:
        def encode(texts: list[str]) -> list[list[int]]:
            cuts = [_cut(text, splitter(self.language), self._numbers, _JOINT) for text in texts]
            rows = self._plain([stems for stems, _ in cuts])
            for row, (_, suffixes) in zip(rows, cuts, strict=True):
                ends = (at for at, piece in enumerate(row) if piece in self._ends)
                for at, suffix in zip(ends, suffixes, strict=True):
                    row[at] += self.size * suffix
            return rows

        return self._closed(lines, encode)

    def _surface(self, token: int) -> bytes:
        """A piece that ends no stem takes no suffix, whatever a model wrote."""
        suffix, piece = divmod(token, self.size)
        return self._surfaces[piece].replace(_JOINT.encode(), self.suffixes[suffix].encode())

    def decode(self, rows: Sequence[Sequence[int]]) -> list[str]:
        return [tidy("".join(self.pieces(row))) for row in rows]


def _cut(
    text: str, split: Callable[[str], tuple[str, str]], numbers: dict[str, int], joint: str
) -> tuple[str, list[int]]:
    """The text with a joint in place of each word's suffix, and the numbers of those."""
    suffixes: list[int] = []

    def stemmed(word: Any) -> str:
        stem, suffix = split(word[0])
        suffixes.append(numbers.get(suffix, 0))
        return (stem if suffixes[-1] else word[0]) + joint

    return words().sub(stemmed, text), suffixes


def open_tokenizer(model: bytes, settings: dict[str, Any]) -> Tokenizer:
    return StemTokenizer(model, **settings) if settings else Tokenizer(model)
