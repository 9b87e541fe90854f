import jax.numpy as jnp
import numpy as np
import pytest

from natjax.data.rows import Rows
from natjax.data.shortlist import Shortlist
from natjax.layers.embedding import Embedding, Shortlisted
from natjax.layers.products import quantized
from natjax.structs import EOS

RNG = np.random.default_rng(0)


def corpus(pairs):
    """Piece i is translated as i + 2000."""
    words = RNG.integers(4, 2000, (pairs, 6))
    return (Rows.of([[*row, EOS] for row in side]) for side in (words, words + 2000))


def test_it_learns_a_dictionary_and_is_offered_only_where_it_holds_the_output():
    whole, (sources, targets) = Shortlist.learn(*corpus(6000), 4000), corpus(50)
    shortest = next(whole.trimmed(sources, targets))
    assert shortest.lexical_VxC.shape == (4000, 12) and shortest.misses(sources, targets) == 0
    assert shortest.frequent_F[:4].tolist() == [0, 1, 2, 3]
    assert not [*whole.trimmed(sources, targets.take(np.roll(np.arange(50), 1)))]


@pytest.mark.device
def test_each_sentence_has_a_softmax_over_its_own_list_with_no_piece_twice():
    table, states = RNG.normal(size=(30, 16)).astype("f"), RNG.normal(size=(4, 3, 16)).astype("f")
    shortlist = Shortlist(jnp.arange(6), jnp.array(RNG.integers(6, 30, (30, 4))))
    source = np.array([[7, 7, 9], [11, 12, 3]])
    whole = Embedding(table, quantized(jnp.array(table)))
    narrow, logits = (
        Shortlisted.of(whole, shortlist, source),
        np.array(whole.logits(jnp.array(states))),
    )
    best, normaliser = (
        narrow.top(narrow.logits(jnp.array(states)), 2)[1],
        narrow.normaliser(jnp.array(states)),
    )
    for row in range(4):  # two candidates for each sentence
        listed = np.union1d(np.arange(6), shortlist.lexical_VxC[source[row // 2]])
        own = logits[row][:, listed]
        assert (best[row] == listed[np.argsort(-own)[:, :2]]).all()
        np.testing.assert_allclose(normaliser[row], np.log(np.exp(own).sum(-1)), 1e-5)
