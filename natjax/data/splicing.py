"""New sentences from old ones, for a teacher to translate."""

import numpy as np

from natjax.data.rows import Rows


def splice(sentences: Rows, count: int) -> Rows:
    """Up to `count` sentences that start as one and, at a piece that both have, go on as another.

    Each pair of neighbouring pieces is one that the text has. None is longer than the longest
    given, and each has a piece or more on either side of its joint.
    """
    ids, offsets, rng = sentences.ids, sentences.offsets, np.random.default_rng(0)
    by_piece = np.argsort(ids, kind="stable")
    counts = np.bincount(ids)
    first = rng.integers(len(sentences), size=3 * count)
    left = rng.integers(offsets[first], offsets[first + 1])
    right = by_piece[(counts.cumsum() - counts)[ids[left]] + rng.integers(counts[ids[left]])]
    second = np.searchsorted(offsets, right, "right") - 1
    start, end = offsets[first], offsets[second + 1]
    usable = (first != second) & (start < left) & (right + 2 < end)
    usable &= left - start + end - right <= sentences.lengths.max()
    cuts = np.stack([start, left, right, end], -1)[usable][:count]
    return Rows.of([[*ids[a:b], *ids[c:d]] for a, b, c, d in cuts])
