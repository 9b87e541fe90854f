"""The searches run on a table that gives a distribution for every possible prefix."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from natjax.beam import beam_search, greedy_search
from natjax.structs import BOS, EOS, IMPOSSIBLE, PAD

pytestmark = pytest.mark.device

V, WORDS, WIDTH = 7, (4, 5, 6), 4


def tables(count, seed):
    logits = np.random.default_rng(seed).normal(size=(count, V**WIDTH, V)) * 1.5
    logits[..., :EOS] = IMPOSSIBLE
    return np.asarray(jax.nn.log_softmax(logits))


def search(function, table, limits, beams=1, **options):
    """The state is each row's prefix as a number, so a wrong reordering gives wrong scores."""
    sentence_N = np.repeat(np.arange(len(table)), beams)

    def step(prefix_N, previous_N, position):
        prefix_N = (prefix_N * V + previous_N) % V**WIDTH
        return jnp.asarray(table)[sentence_N, prefix_N], prefix_N

    options |= {"beams": beams} if function is beam_search else {}
    state = jnp.zeros(len(sentence_N), int)
    return jax.device_get(function(step, state, jnp.array(limits), WIDTH, **options))


def log_prob(table, tokens):
    total, prefix = 0.0, BOS
    for token in tokens:
        total, prefix = total + table[prefix, token], prefix * V + token
    return total


def written(row):
    return tuple(token for token in row.tolist() if token != PAD)


@pytest.mark.parametrize("penalty", [0.0, 1.0])
def test_a_wide_beam_equals_exhaustive_search(penalty):
    table, limits = tables(6, 0), [4, 4, 3, 4, 2, 1]
    found = search(beam_search, table, limits, beams=40, length_penalty=penalty)
    for own, limit, tokens, scores in zip(table, limits, *found[:2], strict=True):
        every = [(*w, EOS) for n in range(limit) for w in itertools.product(WORDS, repeat=n)]
        ranked = sorted(((log_prob(own, y) / len(y) ** penalty, y) for y in every), reverse=True)
        assert [written(row) for row in tokens[: len(every)]] == [y for _, y in ranked]
        np.testing.assert_allclose(scores[: len(every)], [s for s, _ in ranked], rtol=1e-5)


def test_a_narrow_beam_scores_what_it_returns_whatever_its_neighbours():
    table, limits = tables(3, 1), [4, 2, 4]
    together = search(beam_search, table, limits, beams=2, length_penalty=1.0)
    for i, limit in enumerate(limits):
        alone = search(beam_search, table[i : i + 1], [limit], beams=2, length_penalty=1.0)
        np.testing.assert_array_equal(alone.tokens_BxKxT[0], together.tokens_BxKxT[i])
        best = written(together.tokens_BxKxT[i, 0])
        assert together.score_BxK[i, 0] == pytest.approx(log_prob(table[i], best) / len(best))


def test_greedy_takes_the_best_token_until_eos_or_the_limit():
    table, limits = tables(8, 2), [4, 4, 4, 3, 3, 2, 1, 0]
    found = search(greedy_search, table, limits)
    for own, limit, tokens, score in zip(table, limits, *found[:2], strict=True):
        expected, prefix = [], BOS
        while len(expected) < limit and EOS not in expected:
            expected.append(EOS if len(expected) == limit - 1 else int(own[prefix].argmax()))
            prefix = prefix * V + expected[-1]
        assert written(tokens[0]) == tuple(expected)
        assert score[0] == pytest.approx(log_prob(own, expected), rel=1e-5)
