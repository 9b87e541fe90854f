"""A corpus as one file with a pair on each line: tab-separated, or JSON Lines."""

import csv
import itertools
import json
import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

from natjax.console import say
from natjax.data.corpus import Corpus, Pairs, parse_pair
from natjax.data.text import COMPRESSED, MAX_LINE_BYTES, stream_lines
from natjax.errors import UserError, require

_CELL = r'(?:"(?:[^"]|"")*+"|[^"\t]*+)'
_SPREADSHEET_ROW = re.compile(rf"{_CELL}(?:\t{_CELL})*+")


def read_table(path: Path, pair: str | None) -> Corpus:
    plain = Path(path.stem) if path.suffix in COMPRESSED else path
    readers = {".tsv": _tabbed, ".tab": _tabbed, ".txt": _tabbed, ".jsonl": _json, ".ndjson": _json}
    require(
        plain.suffix.lower() in readers,
        f"--data {path} is neither .tsv nor .jsonl. For a file per language, name their folder.",
    )
    require(pair is not None, f"Give the languages of {path}, source first, like --pair de-en.")
    languages = parse_pair(str(pair))
    stream = partial(readers[plain.suffix.lower()], path, languages)
    # Without a header nothing else would show that the columns are the other way round.
    for source, target in itertools.islice(stream(), 1):
        say(f"{path.name} starts: {languages[0]} {source[:40]!r}, {languages[1]} {target[:40]!r}")
    return Corpus.of(plain.stem, languages, stream, [path], Pairs([], []), {})


def _sides(names: Collection[str], languages: tuple[str, str]) -> tuple[str, str] | None:
    """Which of these names are the source's and the target's."""
    known = {name.strip().casefold(): name for name in names}
    for source, target in (languages, ("source", "target"), ("src", "tgt")):
        if source.casefold() in known and target.casefold() in known:
            return known[source.casefold()], known[target.casefold()]
    return None


def _tabbed(path: Path, languages: tuple[str, str]) -> Iterator[Sequence[str]]:
    # A spreadsheet quotes cells and `paste` does not. One quotation mark that a spreadsheet would
    # not have written shows that all of them are text.
    is_quoted = all(_SPREADSHEET_ROW.fullmatch(line) for line in stream_lines(path) if '"' in line)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    rows = csv.reader(
        (line.replace("\r", " ") for line in stream_lines(path)),
        delimiter="\t",
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
    )
    columns, width, is_first = (0, 1), 2, True
    for number, cells in enumerate(rows, 1):
        if not "".join(cells).strip():
            continue
        if is_first and (header := _sides(cells, languages)):
            columns, width = (cells.index(header[0]), cells.index(header[1])), len(cells)
        elif is_first and {cell.strip() for cell in cells} & set(languages):
            raise UserError(
                f"The first row of {path} names the columns {', '.join(cells)[:80]}. "
                f"They do not cover {' and '.join(languages)}."
            )
        elif len(cells) <= max(columns) or "".join(cells[width:]).strip():
            raise UserError(
                f"{path}, line {number}, has {len(cells) - 1} tabs where {width - 1} should be. "
                f"Give a source, a tab and a target, or a first row that names the columns "
                f"{' and '.join(languages)}. A cell cannot hold a line break."
            )
        else:
            yield cells[columns[0]], cells[columns[1]]
        # A title above the header is a pair with an empty side.
        is_first = is_first and sum(bool(cell.strip()) for cell in cells) < 2


def _json(path: Path, languages: tuple[str, str]) -> Iterator[Sequence[str]]:
    for number, line in enumerate(stream_lines(path), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line, strict=False)
            record = (
                record["translation"] if isinstance(record.get("translation"), dict) else record
            )
            pair = [
                "" if record[side] is None else record[side]
                for side in _sides(record, languages) or ""
            ]
            source, target = pair
            (source + target).encode()  # refuses what is not text, and half a surrogate pair
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise UserError(
                f"{path}, line {number}, is not a JSON object with text under "
                f'"{languages[0]}" and "{languages[1]}", or under "source" and "target".'
            ) from None
        yield pair
