import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from natjax.search.parallel import without_repeats
from natjax.structs import EOS, PAD


@given(st.lists(st.integers(4, 6), max_size=7))
def test_collapsing_keeps_one_token_of_each_run(words):
    def padded(row):
        return [*row, EOS, *[PAD] * (7 - len(row))]

    expected = padded([word for word, _ in itertools.groupby(words)])
    assert without_repeats(np.array([padded(words)])).tolist() == [expected]
