"""Token-budget batches in a few shapes, chosen to waste the least on padding."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from natjax.data.rows import Rows
from natjax.structs import Batch, round_up


class Share(NamedTuple):
    """A host's part of every batch."""

    host: int = 0
    hosts: int = 1
    multiple: int = 1  # of its rows; blank ones fill it up


class Feed:
    """What is done to each batch on its way to the model. This one does nothing."""

    def widths(self, sources: Rows) -> np.ndarray:
        """The slots that each source needs."""
        return sources.lengths

    def __call__(self, batch: Batch, indices: np.ndarray, epoch: int) -> Batch:
        return batch


def choose_shapes(lengths_Nx2: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` (source, target) widths, smallest first, that hold every pair in few slots.

    One shape must hold the longest pairs. Each other is in turn moved to where it saves most.
    """
    # As one number each, which sorts many times faster than rows do.
    codes, weights = np.unique(lengths_Nx2 @ [1 << 32, 1], return_counts=True)
    cells = np.stack(np.divmod(codes, 1 << 32), -1)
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
        self,
        sources: Rows,
        targets: Rows,
        tokens: int,
        shapes: int,
        multiple: int,
        seed: int,
        tags: Rows | None = None,
        share: Share = Share(),
        feed: Feed | None = None,
    ) -> None:
        self._sources, self._targets, self._tags, self._seed = sources, targets, tags, seed
        self._share, self._feed = share, feed or Feed()
        lengths_Nx2 = np.stack(
            [self._feed.widths(sources), round_up(targets.lengths, multiple)], -1
        )
        widths = choose_shapes(lengths_Nx2, shapes)
        bucket_N = (lengths_Nx2[:, None] <= widths).all(-1).argmax(-1)
        self._buckets = []
        for bucket in np.unique(bucket_N):
            members = np.flatnonzero(bucket_N == bucket)
            count = -(-len(members) // max(tokens // widths[bucket].max(), 1))
            self._buckets.append((members, count, -(-len(members) // count), widths[bucket]))
        self.per_epoch = int(sum(count for _, count, *_ in self._buckets))

    def starting_at(self, step: int) -> Iterator[Batch]:
        first, skip = divmod(step, self.per_epoch)
        for epoch in itertools.count(first):
            rng = np.random.default_rng([self._seed, epoch])
            # An even split leaves no small last batch, whose gradient would be mostly noise.
            plan = [
                (indices, rows, widths)
                for members, count, rows, widths in self._buckets
                for indices in np.array_split(rng.permutation(members), count)
            ]
            for position in rng.permutation(len(plan))[skip if epoch == first else 0 :]:
                indices, rows, widths = plan[position]
                yield self._batch(indices, rows, widths, epoch)

    def blanks(self) -> list[Batch]:
        """A batch of padding for each shape."""
        return [
            self._batch(members[:0], rows, widths, 0) for members, _, rows, widths in self._buckets
        ]

    def _batch(self, indices: np.ndarray, rows: int, widths: np.ndarray, epoch: int) -> Batch:
        host, hosts, multiple = self._share
        rows = round_up(rows, hosts * multiple) // hosts
        indices = indices[host * rows : (host + 1) * rows]
        batch = Batch(
            self._sources.padded(indices, rows, widths[0]),
            self._targets.padded(indices, rows, widths[1]),
            self._tags and self._tags.padded(indices, rows, widths[1]),
        )
        return self._feed(batch, indices, epoch)
