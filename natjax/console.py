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


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.1f} min"


@contextmanager
def progress(label: str, total: int, start: int = 0) -> Iterator[Callable[[int], None]]:
    """A bar with the time left; in a log file, a line a minute. Call it with the count done."""
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    live = _console.is_terminal
    began = logged = time.monotonic()
    with Progress(
        *columns, console=_console, transient=True, disable=not live, redirect_stdout=False
    ) as bar:
        task = bar.add_task(label, total=total, completed=start)

        def update(done: int) -> None:
            nonlocal logged
            bar.update(task, completed=done)
            if not live and done > start and time.monotonic() - logged > _LOG_SECONDS:
                logged = time.monotonic()
                left = (logged - began) * (total - done) / (done - start)
                say(f"  {label} {done}/{total}, {duration(left)} left")

        yield update
