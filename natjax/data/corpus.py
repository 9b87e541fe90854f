"""A parallel corpus with its splits, and reading one from a folder."""

import hashlib
import random
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from natjax.data.text import COMPRESSED, read_parallel
from natjax.errors import require

_HELD_OUT = 1000


class Pairs(NamedTuple):
    sources: list[str]
    targets: list[str]

    def take(self, indices: "list[int] | range") -> "Pairs":
        return Pairs([self.sources[i] for i in indices], [self.targets[i] for i in indices])


@dataclass(frozen=True)
class Corpus:
    """Corpora are equal when their text is, wherever it came from."""

    pair: tuple[str, str]
    digest: str
    is_toy: bool
    label: str = field(compare=False)
    train: Pairs = field(compare=False, repr=False)
    val: Pairs = field(compare=False, repr=False)
    tests: dict[str, Pairs] = field(compare=False, repr=False)

    @property
    def scored(self) -> dict[str, Pairs]:
        """The test sets, or the validation set where there is none."""
        return self.tests or {"val": self.val}

    @classmethod
    def of(
        cls,
        label: str,
        pair: tuple[str, str],
        train: Pairs,
        val: Pairs,
        tests: dict[str, Pairs],
        is_toy: bool = False,
    ) -> "Corpus":
        # Test sets shape no model, so adding one retrains nothing.
        return cls(pair, text_digest(*train, *val), is_toy, label, train, val, tests)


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


def read_folder(folder: Path, pair: str | None) -> Corpus:
    files: dict[str, dict[str, Path]] = {}  # split, then language
    for path in sorted(folder.iterdir()):
        split, _, language = (path.stem if path.suffix in COMPRESSED else path.name).rpartition(".")
        if path.is_file() and (split == "train" or split.startswith(("val", "dev", "test"))):
            first = files.setdefault(split, {}).setdefault(language, path)
            require(first == path, f"Both {first} and {path} exist. Keep one of them.")

    found = list(files.get("train", {}))
    require(
        len(found) > 1,
        f"{folder} needs a training file for each language, like train.de and train.en, "
        f"plain or as {', '.join(COMPRESSED)}.",
    )
    hint = f"{folder} has training files for {', '.join(found)}."
    require(pair is not None, f"{hint} Give the direction, like --pair {found[0]}-{found[1]}.")
    languages = parse_pair(str(pair))
    require(set(languages) <= set(found), f"{hint} They do not cover --pair {pair}.")

    splits = {}
    for split, paths in files.items():
        present = [paths[language] for language in languages if language in paths]
        if len(present) == 2:
            splits[split] = Pairs(*read_parallel(*present))
    train = splits.pop("train")
    tests = {name: pairs for name, pairs in splits.items() if name.startswith("test")}
    vals = [pairs for name, pairs in splits.items() if name not in tests]
    val = Pairs([s for v in vals for s in v.sources], [t for v in vals for t in v.targets])
    if not val.sources:
        train, val = _hold_out(train, folder)
    tests = {name: pairs for name, pairs in tests.items() if pairs.sources}
    return Corpus.of(folder.resolve().name, languages, train, val, tests)


def _hold_out(pairs: Pairs, folder: Path) -> tuple[Pairs, Pairs]:
    """Set a twentieth of the sources aside, each with all its repeats so that none leaks."""
    usable = {s: i for i, (s, t) in enumerate(zip(*pairs, strict=True)) if s.strip() and t.strip()}
    require(len(usable) > 1, f"{folder} has too few sentence pairs to train and validate on.")
    held = random.Random(0).sample(list(usable), min(max(len(usable) // 20, 1), _HELD_OUT))
    aside = set(held)
    kept = [i for i, source in enumerate(pairs.sources) if source not in aside]
    return pairs.take(kept), pairs.take([usable[source] for source in held])
