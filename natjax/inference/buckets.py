"""Sorting sentences into batches of a few shapes, since each shape has to be compiled."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from natjax.structs import round_up


class Bucket(NamedTuple):
    indices: np.ndarray
    rows: int
    width: int


class _Widths(NamedTuple):
    """From `least` on, 2 ** `fineness` widths to each doubling."""

    least: int
    fineness: int

    def holding(self, length: int) -> int:
        length = max(int(length), self.least)
        step = max((length - 1).bit_length() - 1, (self.least - 1).bit_length()) - self.fineness
        return round_up(length, 2**step)


class _Habits(NamedTuple):
    slots: int  # in a batch
    usual: _Widths
    alone: _Widths  # for a sentence that someone is waiting for
    crowded: _Widths
    crowd: int  # so many sentences of one width pay for compiling it


# 16, 24, 32, 48, 64, ...; and 12, 16, 20, ..., 32, 40, 48, ...
_ON_CPU = _Habits(1024, _Widths(16, 1), _Widths(12, 2), _Widths(12, 2), 48)
# 32, 64, 128, ...: there compiling is slower, and padding next to free.
_ON_ACCELERATOR = _Habits(32_768, _Widths(32, 0), _Widths(32, 0), _Widths(16, 1), 512)


def _habits() -> _Habits:
    return _ON_CPU if jax.default_backend() == "cpu" else _ON_ACCELERATOR


def width_for(length: int) -> int:
    return _habits().usual.holding(length)


def buckets(lengths: np.ndarray, spread: float, batch_size: int | None = None) -> Iterator[Bucket]:
    """Longest first. A token takes `spread` slots."""
    slots, usual, alone, crowded, crowd = _habits()
    if len(lengths) == 1:
        yield Bucket(np.zeros(1, int), 1, alone.holding(lengths[0]))
        return
    order = np.argsort(-lengths, kind="stable")
    # Few sentences get few rows, in powers of four so that few shapes are compiled.
    enough = 4 ** (((len(order) - 1).bit_length() + 1) // 2)
    tight: set[int] = set()
    while len(order):
        width, ahead = crowded.holding(lengths[order[0]]), order[crowd - 1 :]
        if len(ahead) and crowded.holding(lengths[ahead[0]]) == width:
            tight.add(width)
        width = width if width in tight else usual.holding(width)
        rows = min(batch_size or max(int(slots / (width * spread)), 1), enough)
        yield Bucket(order[:rows], rows, width)
        order = order[rows:]
