"""Working through more items than memory should hold at once."""

import itertools
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def in_groups(items: Iterable[T], size: int = 10_000) -> Iterator[list[T]]:
    stream = iter(items)
    while group := list(itertools.islice(stream, size)):
        yield group


def ahead(items: Iterator[T]) -> Iterator[T]:
    """Prepare each item in a thread, while the last one is in use."""
    with ThreadPoolExecutor(1) as worker:
        upcoming = worker.submit(next, items, None)
        while (current := upcoming.result()) is not None:
            upcoming = worker.submit(next, items, None)
            yield current
