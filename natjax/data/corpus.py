"""A parallel corpus with its splits. Its training pairs are streamed, never held."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from natjax.data.text import write_lines
from natjax.errors import require
from natjax.runtime import cache_folder

Stream = Callable[[], Iterator[Sequence[str]]]  # each call gives every source and target anew
_WORTH_REMEMBERING = 100_000


class Pairs(NamedTuple):
    sources: list[str]
    targets: list[str]

    @classmethod
    def of(cls, pairs: Iterable[Sequence[str]]) -> "Pairs":
        rows = list(pairs)
        return cls([row[0] for row in rows], [row[1] for row in rows])

    def take(self, indices: Sequence[int]) -> "Pairs":
        return Pairs([self.sources[i] for i in indices], [self.targets[i] for i in indices])

    def stream(self) -> Iterator[Sequence[str]]:
        return zip(*self, strict=True)


@dataclass(frozen=True)
class Corpus:
    """Corpora are equal when their files are, wherever they lie."""

    pair: tuple[str, str]
    digest: str  # of the training and validation text: test sets shape no model
    is_toy: bool
    label: str = field(compare=False)
    size: int = field(compare=False)  # training pairs
    train: Stream = field(compare=False, repr=False)
    val: Pairs = field(compare=False, repr=False)  # where empty, tokenizing holds some out
    tests: dict[str, Pairs] = field(compare=False, repr=False)
    folder: Path | None = field(default=None, compare=False)  # may hold alignments and trees
    origin: str = field(default="", compare=False)  # as `--data` named it

    @classmethod
    def of(
        cls,
        label: str,
        pair: tuple[str, str],
        train: Stream,
        files: Sequence[Path],
        val: Pairs,
        tests: dict[str, Pairs],
        folder: Path | None = None,
    ) -> "Corpus":
        """A corpus whose training pairs come from `files`."""
        digest = text_digest([*pair, *map(file_digest, files)], *val)
        tests = {name: pairs for name, pairs in tests.items() if pairs.sources}
        return cls(pair, digest, False, label, _count(train, digest), train, val, tests, folder)


def _count(train: Stream, digest: str) -> int:
    """Reading every pair also finds what is wrong with them. A large corpus is read only once."""
    known = cache_folder() / "sizes" / digest
    with suppress(OSError, ValueError):
        return int(known.read_text())
    count = sum(1 for _ in train())
    if count >= _WORTH_REMEMBERING:
        with suppress(OSError):
            known.parent.mkdir(parents=True, exist_ok=True)
            write_lines(known, [str(count)])
    return count


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def text_digest(*files: list[str]) -> str:
    digest = hashlib.sha256()
    for lines in files:
        digest.update("\n".join([str(len(lines)), *lines, ""]).encode())
    return digest.hexdigest()


def parse_pair(text: str) -> tuple[str, str]:
    """`de-en`; or `pt-BR:en` where a language's own name has a hyphen."""
    source, _, target = text.partition(":" if ":" in text else "-")
    require(
        bool(source and target) and source != target and (":" in text or "-" not in target),
        f"'{text}' is not a language pair. Write it like de-en, or pt-BR:en.",
    )
    return source, target


def primary(language: str) -> str:
    """pt for pt-BR."""
    return language.replace("_", "-").partition("-")[0].lower()
