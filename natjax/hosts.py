"""Several hosts on one run. All run the same command, and only the first writes or speaks.

Small values travel through the coordinator's key-value store and not as arrays, since a host may
have to wait there for hours, which a collective operation would not survive.
"""

import itertools
import json
from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax._src.distributed import global_state  # the store has no public name

from natjax import console
from natjax.errors import Busy, Unavailable, UserError, require

T = TypeVar("T")

_PATIENCE_MS = 30 * 24 * 3600 * 1000  # a dead host is noticed by its heartbeat
_ERRORS = {error.__name__: error for error in (UserError, Unavailable, Busy)}
_rounds = itertools.count()
_shared_error: Exception | None = None


def connect(coordinator: str | None, hosts: int | None, host: int | None) -> None:
    """Join a run. Nothing looks for a cluster unless `coordinator` is `auto`."""
    if coordinator is None:
        require(hosts is None and host is None, "--hosts and --host need --coordinator.")
        return
    # It would take SIGTERM for itself, and training saves on that signal.
    jax.config.update("jax_enable_preemption_service", False)
    if coordinator == "auto":
        try:
            jax.distributed.initialize()
        except ValueError:
            raise UserError(
                "No cluster was found. Give --coordinator ADDRESS:PORT, --hosts N and --host I."
            ) from None
    else:
        require(
            coordinator.rpartition(":")[2].isdigit() and host in range(hosts or 0),
            "Give --coordinator ADDRESS:PORT with --hosts N, and --host I from 0 to N - 1.",
        )
        jax.distributed.initialize(
            coordinator,
            hosts,
            host,
            cluster_detection_method="deactivate",
            coordinator_bind_address=coordinator,
        )
    jax.devices()  # every host has to take part in starting the devices
    if not is_first():
        console.silence()


def count() -> int:
    return global_state.num_processes


def index() -> int:
    return global_state.process_id


def is_first() -> bool:
    return index() == 0


def gather(value: Any) -> list[Any]:
    """Every host's JSON value, on every host. All of them must call this in the same order."""
    if count() == 1:
        return [value]
    store: Any = global_state.client
    number = next(_rounds)
    store.key_value_set(f"natjax/{number}/{index()}", json.dumps(value))
    keys = [f"natjax/{number}/{host}" for host in range(count())]
    values = [json.loads(store.blocking_key_value_get(key, _PATIENCE_MS)) for key in keys]
    if number:  # all have answered this round, so all have read the last
        store.key_value_delete(f"natjax/{number - 1}/{index()}")
    return values


def on_each(action: Callable[[], T]) -> list[T]:
    """Every host's JSON result of `action`. If it fails on one of them, all raise."""
    if count() == 1:
        return [action()]
    global _shared_error
    try:
        own: dict[str, Any] = {"result": action()}
    except Exception as error:
        _shared_error = error
        gather({"error": type(error).__name__, "message": str(error)})
        raise
    answers = gather(own)
    for answer in (answer for answer in answers if "error" in answer):
        _shared_error = _ERRORS.get(answer["error"], UserError)(answer["message"])
        raise _shared_error
    return [answer["result"] for answer in answers]


def all_know_of(error: Exception) -> bool:
    """Whether every host has raised with this one, so that all can carry on in step."""
    return count() == 1 or error is _shared_error


def on_first(action: Callable[[], T]) -> T:
    """Run `action` on the first host alone, and give all of them its result or its error."""
    results: list[Any] = on_each(lambda: action() if is_first() else None)
    return results[0]


def shared_out(work: Callable[[range], list[T]], items: range) -> list[T]:
    """Each host does `work` on every n-th item, and all get every result, in order."""
    shares = on_each(lambda: work(items[index() :: count()]))
    return [shares[i % count()][i // count()] for i in range(len(items))]
