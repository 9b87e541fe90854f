"""Text files: UTF-8, a sentence a line, plain or compressed."""

import bz2
import gzip
import itertools
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from natjax.errors import UserError, require
from natjax.files import replacing

COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
MAX_LINE_BYTES = 1_000_000
_BLOCK_BYTES = 1 << 18


def too_long(name: str) -> UserError:
    return UserError(
        f"{name} is longer than {MAX_LINE_BYTES:,} bytes. Put each paragraph on a line of its own."
    )


def decode_blocks(read: Callable[[int], bytes], name: str) -> Iterator[list[str]]:
    """The whole lines that each call of `read` completes, so that none waits for a later one.

    Lines end at a line feed alone, so that stray separators cannot shift a parallel file.
    """
    done, rest = 0, b""
    while True:
        block = read(_BLOCK_BYTES)
        *whole, rest = (rest + block).split(b"\n")
        if not (done or whole) and (not block or len(rest) > MAX_LINE_BYTES):
            require(
                b"\r" not in rest.rstrip(b"\r"),
                f"{name} has only carriage returns as line ends. Save it with LF or CRLF.",
            )
        if len(rest) > MAX_LINE_BYTES + 1 or (not block and rest not in (b"", b"\xef\xbb\xbf")):
            whole.append(rest)
        lines: list[str] = []
        try:
            for raw in whole:
                if len(raw := raw.rstrip(b"\r")) > MAX_LINE_BYTES:
                    raise too_long(f"{name}, line {done + len(lines) + 1},")
                lines.append(raw.decode().removeprefix("\ufeff"))
        except UnicodeDecodeError:
            number = done + len(lines) + 1
            raise UserError(f"{name}, line {number}, is not UTF-8. Save it as UTF-8.") from None
        done += len(lines)
        if lines:
            yield lines
        if not block:
            return


def read_blocks(path: Path) -> Iterator[list[str]]:
    try:
        with COMPRESSED.get(path.suffix, open)(path, "rb") as stream:
            # A named pipe is answered as its lines arrive.
            yield from decode_blocks(stream.read if path.is_file() else stream.read1, str(path))
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot read {path}: {reason}.") from None


def stream_lines(path: Path) -> Iterator[str]:
    return itertools.chain.from_iterable(read_blocks(path))


def read_lines(path: Path) -> list[str]:
    return list(stream_lines(path))


def stream_parallel(*paths: Path) -> Iterator[tuple[str, ...]]:
    """Line n of every file. Files of unequal length are an error, raised where the first ends."""
    streams = [stream_lines(path) for path in paths]
    for done, lines in enumerate(itertools.zip_longest(*streams)):
        if None in lines:
            counts = [
                done + (line is not None) + sum(1 for _ in stream)
                for line, stream in zip(lines, streams, strict=True)
            ]
            other = next(i for i, count in enumerate(counts) if count != counts[0])
            raise UserError(
                f"{paths[0]} has {counts[0]} lines but {paths[other]} has {counts[other]}. "
                "Parallel files need one translation for each line."
            )
        yield lines


def read_parallel(*paths: Path) -> list[list[str]]:
    rows = list(stream_parallel(*paths))
    return [[row[i] for row in rows] for i in range(len(paths))]


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """The file appears whole, once the last line is written."""
    with (
        replacing(path) as raw,
        COMPRESSED[path.suffix](raw, "wb")
        if path.suffix in COMPRESSED
        else nullcontext(raw) as stream,
    ):
        stream.writelines(f"{line}\n".encode() for line in lines)
