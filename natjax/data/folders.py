"""A corpus as a folder with a file for each split and language."""

from functools import partial
from pathlib import Path

from natjax.data.corpus import Corpus, Pairs, parse_pair
from natjax.data.text import COMPRESSED, stream_parallel
from natjax.errors import require


def read_folder(folder: Path, pair: str | None) -> Corpus:
    files: dict[str, dict[str, Path]] = {}  # split, then language
    for path in sorted(folder.iterdir()):
        split, _, language = _plain_name(path).rpartition(".")
        if path.is_file() and (split == "train" or split.startswith(("val", "dev", "test"))):
            _add(files.setdefault(split, {}), language, path)

    found = list(files.get("train", {}))
    require(
        len(found) > 1,
        f"{folder} needs a training file for each language, like train.de and train.en, "
        f"plain or as {', '.join(COMPRESSED)}. A .tsv or .jsonl file goes to --data itself.",
    )
    hint = f"{folder} has training files for {', '.join(found)}."
    require(pair is not None, f"{hint} Give the direction, like --pair {found[0]}-{found[1]}.")
    languages = parse_pair(str(pair))
    require(set(languages) <= set(found), f"{hint} They do not cover --pair {pair}.")

    splits = {
        split: [paths[language] for language in languages]
        for split, paths in files.items()
        if set(languages) <= set(paths)
    }
    train = splits.pop("train")
    tests = {s: Pairs.of(stream_parallel(*p)) for s, p in splits.items() if s.startswith("test")}
    val = Pairs.of(row for s, p in splits.items() if s not in tests for row in stream_parallel(*p))
    stream = partial(stream_parallel, *train)
    return Corpus.of(folder.resolve().name, languages, stream, train, val, tests, folder)


def brought(corpus: Corpus, name: str) -> Path | None:
    """The user's file of alignments or trees with this name, plain or compressed."""
    files = sorted(corpus.folder.iterdir()) if corpus.folder else []
    found: dict[str, Path] = {}
    for path in files:
        if _plain_name(path) == name:
            _add(found, name, path)
    ending = name.rpartition(".")[2]
    for path in files:
        require(
            bool(found) or not _plain_name(path).startswith((f"train.{ending}", name)),
            f"Rename {path} to {name}, which says what it describes, or move it away.",
        )
    return found.get(name)


def monolingual_files(corpus: Corpus) -> dict[str, Path]:
    """By language."""
    found: dict[str, Path] = {}
    for path in sorted(corpus.folder.glob("mono.*")) if corpus.folder else []:
        language = _plain_name(path).removeprefix("mono.")
        require("." not in language, f"Name {path} by its language alone, like mono.de.")
        _add(found, language, path)
    return found


def _add(found: dict[str, Path], key: str, path: Path) -> None:
    first = found.setdefault(key, path)
    require(first == path, f"Both {first} and {path} exist. Keep one of them.")


def _plain_name(path: Path) -> str:
    return path.stem if path.suffix in COMPRESSED else path.name
