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
    marks = [(time.monotonic(), start)]  # the start, and each line so far
    with Progress(
        *parts, console=_console, transient=True, disable=not live, redirect_stdout=False
    ) as bar:
        task = bar.add_task(label, total=total, completed=start)

        def update(done: int) -> None:
            bar.update(task, completed=done)
            now, (logged, done_then) = time.monotonic(), marks[-1]
            if total and not live and done > done_then and now - logged > _LOG_SECONDS:
                # The pace since the first line, since the start is mostly compilation.
                since, done_then = marks[:2][-1]
                left = (now - since) * (total - done) / (done - done_then)
                marks.append((now, done))
                say(f"  {label} {done}/{total}, {duration(left)} left")

        yield update
