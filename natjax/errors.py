"""The error that users are meant to read."""

import difflib
from collections.abc import Collection

MISFIT = (
    "The model folder is damaged: its weights do not fit its model.json. Copy or train it again."
)


class UserError(ValueError):
    """Bad input or settings. The message names the cause and the way out, on one line."""


class Unavailable(UserError):
    """Something optional is not installed. A sweep skips the entry and goes on."""


class Busy(Exception):
    """Another process is running a stage that is needed."""


def unknown(kind: str, name: str, choices: Collection[str]) -> UserError:
    close = difflib.get_close_matches(name, list(choices), n=1)
    hint = f" Did you mean '{close[0]}'?" if close else ""
    return UserError(f"Unknown {kind} '{name}'.{hint} Choose from: {', '.join(choices)}.")


def require(holds: bool, message: str) -> None:
    if not holds:
        raise UserError(message)


def require_positive(part: object, *names: str) -> None:
    for name in names:
        value = getattr(part, name)
        message = f"{type(part).__name__}.{name} must be above 0, not {value}."
        require(value is None or value > 0, message)


def require_fraction(part: object, *names: str) -> None:
    for name in names:
        value = getattr(part, name)
        message = f"{type(part).__name__}.{name} must be at least 0 and below 1, not {value}."
        require(0 <= value < 1, message)
