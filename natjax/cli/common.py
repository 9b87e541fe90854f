"""The options that several commands share, and their one way to standard output."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Option

from natjax.errors import UserError


def _folder(path: Path | None) -> Path | None:
    # A path has already lost the second slash of gs://.
    if path and path.parts and path.parts[0] in ("gs:", "s3:"):
        raise UserError("Mount the bucket and name that folder; see docs/accelerators.md.")
    return path


Settings = Annotated[
    list[str] | None, Option("--set", metavar="PATH=VALUE", help="Override a setting; repeatable.")
]
BatchSizes = Annotated[
    list[int] | None,
    Option(min=1, help="Try this size, besides 1 and the engine's own choice; repeatable."),
]
Data = Annotated[
    str | None,
    Option(help="toy (the default), multi30k, tfds:NAME, a folder, or a .tsv or .jsonl file."),
]
Profile = Annotated[
    Path | None, Option(metavar="DIR", help="Write a profiler's trace there, for TensorBoard.")
]
Code = Annotated[Path | None, Option(help="The Python file that defines the model's own parts.")]
Runs = Annotated[Path, Option(help="The stage cache.", callback=_folder)]
Out = Annotated[
    Path | None, Option(help="The result's folder; by default under --runs.", callback=_folder)
]


def emit(lines: Iterable[str]) -> None:
    """UTF-8 whatever the locale, as files are read."""
    try:
        sys.stdout.buffer.writelines(f"{line}\n".encode(errors="surrogateescape") for line in lines)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        # The reader has all it wants. Python would flush again, and complain, as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(0)
