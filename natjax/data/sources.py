"""What `--data` can name."""

from pathlib import Path

from natjax.data import multi30k, toy
from natjax.data.corpus import Corpus, parse_pair, read_folder
from natjax.errors import require
from natjax.runtime import cache_folder


def open_corpus(data: str, pair: str | None) -> Corpus:
    if data == "toy":
        return toy.corpus(parse_pair(pair or "en-de"))
    if data == "multi30k":
        pair = pair or "de-en"
        return read_folder(multi30k.download(cache_folder() / "multi30k", parse_pair(pair)), pair)
    folder = Path(data).expanduser()
    require(folder.is_dir(), f"--data takes toy, multi30k or a folder; '{data}' is none of them.")
    return read_folder(folder, pair)
