import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from natjax.data.batching import Batches, Share, choose_shapes
from natjax.data.rows import Rows, writing
from natjax.data.streams import ahead

LENGTHS = st.lists(st.tuples(st.integers(1, 30), st.integers(1, 30)), min_size=1, max_size=60)


def batches(lengths, tokens=64, shapes=3, multiple=4, **options):
    """Pair i is written with the id i + 1, on both sides."""
    sides = [Rows.of([[i + 1] * pair[side] for i, pair in enumerate(lengths)]) for side in (0, 1)]
    return Batches(*sides, tokens, shapes, multiple, seed=0, **options)


@given(LENGTHS, st.integers(32, 200), st.integers(1, 4))
def test_an_epoch_holds_each_pair_once_and_whole_within_the_budget(lengths, tokens, shapes):
    made = batches(lengths, tokens, shapes)
    epoch = list(itertools.islice(made.starting_at(0), made.per_epoch))
    rows = [pair for batch in epoch for pair in zip(*batch[:2], strict=True) if pair[0].any()]
    seen = sorted((s[0], (s == s[0]).sum(), (t == s[0]).sum()) for s, t in rows)
    assert seen == [(i + 1, *pair) for i, pair in enumerate(lengths)]
    assert all(max(s.size, t.size) <= tokens and t.shape[1] % 4 == 0 for s, t, *_ in epoch)
    assert len({(s.shape, t.shape) for s, t, *_ in epoch}) <= shapes


@given(LENGTHS, st.integers(0, 50))
def test_the_stream_can_start_at_any_step(lengths, step):
    made = batches(lengths)
    expected = itertools.islice(made.starting_at(0), step, step + 20)
    for want, got in zip(expected, ahead(made.starting_at(step)), strict=False):
        np.testing.assert_array_equal(want.source_BxS, got.source_BxS)


def test_shapes_follow_the_lengths():
    lengths = np.array([(5, 6)] * 50 + [(4, 6)] * 3 + [(20, 9)] * 50 + [(40, 40)])
    assert choose_shapes(lengths, 3).tolist() == [[5, 6], [20, 9], [40, 40]]


@given(LENGTHS, st.integers(1, 4), st.integers(1, 3))
def test_the_hosts_shares_make_up_each_batch(lengths, hosts, multiple):
    shares = [
        batches(lengths, share=Share(h, hosts, multiple)).starting_at(0) for h in range(hosts)
    ]
    for whole in itertools.islice(batches(lengths).starting_at(0), 5):
        parts = [next(share).source_BxS for share in shares]
        assert len({part.shape for part in parts}) == 1 and len(parts[0]) % multiple == 0
        joined, rows = np.concatenate(parts), len(whole.source_BxS)
        assert np.array_equal(joined[:rows], whole.source_BxS) and not joined[rows:].any()


@given(st.lists(st.lists(st.lists(st.integers(0, 2**16), max_size=4), max_size=3), min_size=1))
def test_shards_read_back_as_one_run_of_rows(tmp_path_factory, shards):
    path, rows = tmp_path_factory.mktemp("rows") / "rows", [*itertools.chain(*shards)]
    with writing(path, max(itertools.chain([0], *rows)) + 1) as append:
        for shard in [*shards, [[0]]]:
            append(Rows.of(shard))
    backwards = Rows.load(path).take(range(len(rows))[::-1])
    assert [backwards[i] for i in range(len(backwards))] == rows[::-1]
