import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from natjax.data.batching import Batches, Rows, ahead, choose_shapes

LENGTHS = st.lists(st.tuples(st.integers(1, 30), st.integers(1, 30)), min_size=1, max_size=60)


def batches(lengths, tokens=64, shapes=3, multiple=4):
    """Pair i is written with the id i + 1, on both sides."""
    sides = [Rows.of([[i + 1] * pair[side] for i, pair in enumerate(lengths)]) for side in (0, 1)]
    return Batches(*sides, tokens, shapes, multiple, seed=0)


@given(LENGTHS, st.integers(32, 200), st.integers(1, 4))
def test_an_epoch_holds_each_pair_once_and_whole_within_the_budget(lengths, tokens, shapes):
    made = batches(lengths, tokens, shapes)
    epoch = list(itertools.islice(made.starting_at(0), made.per_epoch))
    rows = [pair for batch in epoch for pair in zip(*batch, strict=True) if pair[0].any()]
    seen = sorted((s[0], (s == s[0]).sum(), (t == s[0]).sum()) for s, t in rows)
    assert seen == [(i + 1, *pair) for i, pair in enumerate(lengths)]
    assert all(max(s.size, t.size) <= tokens and t.shape[1] % 4 == 0 for s, t in epoch)
    assert len({(s.shape, t.shape) for s, t in epoch}) <= shapes


@given(LENGTHS, st.integers(0, 50))
def test_the_stream_can_start_at_any_step(lengths, step):
    made = batches(lengths)
    expected = itertools.islice(made.starting_at(0), step, step + 20)
    for want, got in zip(expected, ahead(made.starting_at(step)), strict=False):
        np.testing.assert_array_equal(want.source_BxS, got.source_BxS)


def test_shapes_follow_the_lengths():
    lengths = np.array([(5, 6)] * 50 + [(4, 6)] * 3 + [(20, 9)] * 50 + [(40, 40)])
    assert choose_shapes(lengths, 3).tolist() == [[5, 6], [20, 9], [40, 40]]
