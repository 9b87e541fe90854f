"""Text files: UTF-8, a sentence a line, plain or compressed."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from natjax.errors import UserError, require

COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def decode_lines(stream: Iterable[bytes], name: str) -> Iterator[str]:
    """Lines end at a line feed alone, so that stray separators cannot shift a parallel file."""
    for number, raw in enumerate(stream, 1):
        try:
            line = raw.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise UserError(f"{name}, line {number}, is not UTF-8. Save it as UTF-8.") from None
        text = line.rstrip("\r\n")
        if number == 1 and "\r" in text and not line.endswith("\n"):
            raise UserError(
                f"{name} has only carriage returns as line ends. Save it with LF or CRLF."
            )
        yield text


def read_lines(path: Path) -> list[str]:
    try:
        with COMPRESSED.get(path.suffix, open)(path, "rb") as stream:
            return list(decode_lines(stream, str(path)))
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot read {path}: {reason}.") from None


def read_parallel(first: Path, second: Path) -> tuple[list[str], list[str]]:
    left, right = read_lines(first), read_lines(second)
    require(
        len(left) == len(right),
        f"{first} has {len(left)} lines but {second} has {len(right)}. "
        "Parallel files need one translation for each line.",
    )
    return left, right


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with COMPRESSED.get(path.suffix, open)(path, "wb") as stream:
        stream.writelines(f"{line}\n".encode() for line in lines)
