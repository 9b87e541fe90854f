"""Putting off SIGTERM and Ctrl-C until the work so far is saved."""

import signal
import threading
from types import FrameType
from typing import Any, NoReturn

from natjax.console import say


class Interruptions:
    """Inside the block a first signal is only noted in `signal`. A second one acts at once."""

    def __init__(self) -> None:
        self.signal = 0
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> "Interruptions":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._handlers[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        self._restore()
        if self.signal and failure is None:
            raise SystemExit(128 + self.signal)

    def _note(self, number: int, frame: FrameType | None) -> None:
        self.signal = number
        self._restore()

    def _restore(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)


def stop(number: int, saved: str) -> NoReturn:
    say(f"Stopped, with {saved} saved. Run the same command to go on.")
    raise SystemExit(128 + number)
