"""The peak memory of a fresh process that opens one system and translates with it."""

import multiprocessing
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

# Unlike `getrusage`, this does not start from the parent's peak.
_STATUS = Path("/proc/self/status")


def peak_megabytes(
    open_: Callable[[], Any], sources: list[str], search: Any, batch_size: int | None
) -> float | None:
    """None where the system does not say."""
    if not _STATUS.exists():
        return None
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(_measured, open_, sources, search, batch_size).result()


def _measured(
    open_: Callable[[], Any], sources: list[str], search: Any, batch_size: int | None
) -> float:
    open_().translate(sources, search, batch_size=batch_size)
    return int(re.findall(r"VmHWM:\s*(\d+)", _STATUS.read_text())[0]) * 1024 / 1e6
