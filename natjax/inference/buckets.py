"""Sorting sentences into batches of a few shapes, since each shape has to be compiled."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from natjax.structs import round_up

# So many sentences in one call pay for a width between the usual ones.
_WORTH_A_WIDTH = 48


class Bucket(NamedTuple):
    indices: np.ndarray
    rows: int
    width: int


def width_for(length: int) -> int:
    """The next of 16, 24, 32, 48, 64, 96, ..."""
    length = max(int(length), 16)
    return int(round_up(length, 2 ** max((length - 1).bit_length() - 2, 3)))


def _tight_width_for(length: int) -> int:
    """The next of 12, 16, 20, ..., 32, 40, 48, 56, 64, 80, ..."""
    length = max(int(length), 12)
    return int(round_up(length, 2 ** max((length - 1).bit_length() - 3, 2)))


def buckets(lengths: np.ndarray, spread: float, batch_size: int | None = None) -> Iterator[Bucket]:
    """Longest first. A token takes `spread` slots."""
    if len(lengths) == 1:  # someone is waiting for it
        yield Bucket(np.zeros(1, int), 1, _tight_width_for(lengths[0]))
        return
    slots = 1024 if jax.default_backend() == "cpu" else 16384
    order = np.argsort(-lengths, kind="stable")
    # Few sentences get few rows, in powers of four so that few shapes are compiled.
    enough = 4 ** (((len(order) - 1).bit_length() + 1) // 2)
    tight: set[int] = set()
    while len(order):
        width, ahead = _tight_width_for(lengths[order[0]]), order[_WORTH_A_WIDTH - 1 :]
        if len(ahead) and _tight_width_for(lengths[ahead[0]]) == width:
            tight.add(width)
        width = width if width in tight else width_for(width)
        rows = min(batch_size or max(int(slots / (width * spread)), 1), enough)
        yield Bucket(order[:rows], rows, width)
        order = order[rows:]
