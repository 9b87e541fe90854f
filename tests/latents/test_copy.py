import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from natjax.latents.copy import fertility_index, soft_weights, uniform_index
from natjax.structs import EOS, Source


def source_of(words, width=12):
    return Source(np.array([[5] * words + [EOS] + [0] * (width - words - 1)]), None)


@given(st.lists(st.integers(0, 4), min_size=6, max_size=6))
def test_the_fertility_copy_is_a_plain_repeat(fertilities):
    index = fertility_index(np.array([fertilities]), 24)[0, : sum(fertilities)]
    assert index.tolist() == np.repeat(range(6), fertilities).tolist()


def test_the_uniform_copy_stretches_and_shrinks():
    def copy(words, length):
        return uniform_index(source_of(words), np.array([length]), 8)[0, :length].tolist()

    assert copy(3, 6) == [0, 0, 1, 1, 2, 2] and copy(4, 4) == [0, 1, 2, 3]
    assert copy(6, 2) == [1, 4] and copy(3, 1) == [1]


@given(st.integers(0, 5).map(lambda n: 2 * n + 1), st.integers(1, 9))
def test_the_soft_copy_sums_to_one_over_words_and_cools_to_the_uniform_one(words, length):
    """With an odd number of words, no slot's middle falls between two of them."""
    source, length_1 = source_of(words), np.array([length])
    warm, cold = (np.asarray(soft_weights(source, length_1, 9, t))[0] for t in (0.3, 1e-4))
    np.testing.assert_allclose(warm[:, :words].sum(-1), 1, rtol=1e-5)
    nearest = np.eye(12)[uniform_index(source, length_1, 9)[0]]
    np.testing.assert_allclose(cold[:length], nearest[:length], atol=1e-5)
