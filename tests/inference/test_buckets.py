import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from natjax.inference.buckets import buckets


@given(
    st.dictionaries(st.integers(1, 200), st.integers(1, 300), max_size=6),
    st.none() | st.integers(1, 70),
)
def test_each_sentence_is_in_one_batch_that_holds_it(counts, batch_size):
    lengths = np.repeat(np.array([*counts], int), np.array([*counts.values()], int))
    found = [*buckets(lengths, 2, batch_size)]
    assert sorted(i for bucket in found for i in bucket.indices) == [*range(len(lengths))]
    for indices, rows, width in found:
        assert len(indices) <= rows <= (batch_size or rows) and lengths[indices].max() <= width


def test_only_many_sentences_get_a_width_of_their_own():
    assert {bucket.width for bucket in buckets(np.full(20, 19), 2)} == {24}
    assert {bucket.width for bucket in buckets(np.full(500, 19), 2)} == {20}
