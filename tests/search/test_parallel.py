import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from natjax.models.model import Model
from natjax.structs import EOS, PAD, closed


@given(st.lists(st.integers(4, 6), min_size=7, max_size=7))
def test_collapsing_keeps_one_token_of_each_run_unless_real_text_doubles_it(words):
    runs = [[*run] if word == 6 else [word] for word, run in itertools.groupby(words)]
    expected = [*itertools.chain(*runs), EOS]
    tokens = np.array([words])
    found, origin = closed(tokens, ~Model(None, None, doubles=(6,)).stutters(tokens), np.arange(7))
    assert found[0].tolist() == expected + [PAD] * (8 - len(expected))
    assert [words[slot] for slot in origin[0, : len(expected) - 1]] == expected[:-1]
