"""What `--data` can name."""

from dataclasses import replace
from pathlib import Path

from natjax.data import multi30k, toy
from natjax.data.corpus import Corpus, parse_pair
from natjax.data.folders import read_folder
from natjax.data.tables import read_table
from natjax.data.tfds import read_tfds
from natjax.errors import require
from natjax.runtime import cache_folder


def open_corpus(data: str, pair: str | None, prepare: bool = True) -> Corpus:
    return replace(_read(data, pair, prepare), origin=data)


def _read(data: str, pair: str | None, prepare: bool) -> Corpus:
    if data == "toy":
        return toy.corpus(parse_pair(pair or "en-de"))
    if data == "multi30k":
        pair = pair or "de-en"
        return read_folder(multi30k.download(cache_folder() / "multi30k", parse_pair(pair)), pair)
    if data.startswith("tfds:"):
        return read_tfds(data.removeprefix("tfds:"), pair, prepare)
    path = Path(data).expanduser()
    require(
        path.is_dir() or path.is_file(),
        f"--data takes toy, multi30k, tfds:NAME, a folder or a file; '{data}' is none of them.",
    )
    return read_folder(path, pair) if path.is_dir() else read_table(path, pair)
