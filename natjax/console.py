"""Messages and progress bars, which go to standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

_console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
_LOG_SECONDS = 60


def say(message: str) -> None:
    _console.print(message)


def silence() -> None:
    _console.quiet = True


def columns(rows: list[list[str]]) -> list[str]:
    """A table's lines."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.1f} min"


@contextmanager
def progress(label: str, total: int | None, start: int = 0) -> Iterator[Callable[[int], None]]:
    """A bar with the time left; in a log file, a line a minute. Call it with the count done.

    With no total it shows nothing.
    """
    parts = *Progress.get_default_columns(), MofNCompleteColumn()
    live = _console.is_terminal and total is not None
    logged, done_then = time.monotonic(), start
    with Progress(
        *parts, console=_console, transient=True, disable=not live, redirect_stdout=False
    ) as bar:
        task = bar.add_task(label, total=total, completed=start)

        def update(done: int) -> None:
            nonlocal logged, done_then
            bar.update(task, completed=done)
            elapsed = time.monotonic() - logged
            if total and not live and done > done_then and elapsed > _LOG_SECONDS:
                # From the latest pace, since the start is mostly compilation.
                left = elapsed * (total - done) / (done - done_then)
                logged, done_then = time.monotonic(), done
                say(f"  {label} {done}/{total}, {duration(left)} left")

        yield update
