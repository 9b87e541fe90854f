"""Token-budget batches in a few shapes, chosen to waste the least on padding."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from natjax.structs import PAD, Batch, round_up

T = TypeVar("T")


@dataclass(frozen=True)
class Rows:
    """Rows of ids of any length, laid end to end."""

    ids: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> "Rows":
        ids = np.fromiter(itertools.chain.from_iterable(rows), np.int32)
        return cls(ids, np.cumsum([0, *map(len, rows)]))

    @classmethod
    def load(cls, path: Path) -> "Rows":
        with np.load(path) as arrays:
            return cls(arrays["ids"], arrays["offsets"])

    def save(self, path: Path) -> None:
        np.savez(path, ids=self.ids, offsets=self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> list[int]:
        return self.ids[self.offsets[index] : self.offsets[index + 1]].tolist()

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def padded(self, indices: np.ndarray, rows: int, width: int) -> np.ndarray:
        positions = self.offsets[indices, None] + np.arange(width)
        real = positions < self.offsets[indices + 1, None]
        array = np.full((rows, width), PAD, np.int32)
        array[: len(indices)][real] = self.ids[positions[real]]
        return array


def choose_shapes(lengths_Nx2: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` (source, target) widths, smallest first, that hold every pair in few slots.

    One shape must hold the longest pairs. Each other is in turn moved to where it saves most.
    """
    cells, weights = np.unique(lengths_Nx2, axis=0, return_counts=True)
    # Candidates are the commonest cells, which bounds the work for long sentences.
    candidates = np.vstack([cells.max(0), cells[np.argsort(-weights, kind="stable")[:1024]]])
    holds = (cells <= candidates[:, None]).all(-1)
    slots = np.where(holds, candidates.sum(-1)[:, None], np.inf)
    chosen = [0] * count
    for moved in list(range(1, count)) * 4:
        others = slots[chosen[:moved] + chosen[moved + 1 :]].min(0)
        chosen[moved] = int((np.minimum(slots, others) @ weights).argmin())
    shapes = np.unique(candidates[chosen], axis=0)
    return shapes[np.argsort(shapes.sum(-1), kind="stable")]


class Batches:
    """An endless stream of batches, in which the seed and the step number fix each one."""

    def __init__(
        self, sources: Rows, targets: Rows, tokens: int, shapes: int, multiple: int, seed: int
    ) -> None:
        self._sources, self._targets, self._seed = sources, targets, seed
        lengths_Nx2 = np.stack([sources.lengths, round_up(targets.lengths, multiple)], -1)
        widths = choose_shapes(lengths_Nx2, shapes)
        bucket_N = (lengths_Nx2[:, None] <= widths).all(-1).argmax(-1)
        self._buckets = []
        for bucket in np.unique(bucket_N):
            members = np.flatnonzero(bucket_N == bucket)
            count = -(-len(members) // max(tokens // widths[bucket].max(), 1))
            self._buckets.append((members, count, widths[bucket]))
        self.per_epoch = int(sum(count for _, count, _ in self._buckets))

    def starting_at(self, step: int) -> Iterator[Batch]:
        first, skip = divmod(step, self.per_epoch)
        for epoch in itertools.count(first):
            rng = np.random.default_rng([self._seed, epoch])
            # An even split leaves no small last batch, whose gradient would be mostly noise.
            plan = [
                (indices, -(-len(members) // count), widths)
                for members, count, widths in self._buckets
                for indices in np.array_split(rng.permutation(members), count)
            ]
            for position in rng.permutation(len(plan))[skip if epoch == first else 0 :]:
                indices, rows, (source_width, target_width) = plan[position]
                yield Batch(
                    self._sources.padded(indices, rows, source_width),
                    self._targets.padded(indices, rows, target_width),
                )


def ahead(items: Iterator[T]) -> Iterator[T]:
    """Prepare each item of an endless stream in a thread, while the last one is in use."""
    with ThreadPoolExecutor(1) as worker:
        upcoming = worker.submit(items.__next__)
        while True:
            current, upcoming = upcoming.result(), worker.submit(items.__next__)
            yield current
