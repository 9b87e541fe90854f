"""The dynamic programme against every alignment, written out."""

import itertools
import math
from collections import Counter, defaultdict

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from natjax.heads.ctc import Ctc, best_alignment, interleaved, is_written, over_alignments
from natjax.layers.embedding import Embedding
from natjax.search.lattice import nearest_alignments
from natjax.structs import BLANK, EOS, IMPOSSIBLE, PAD, length_mask
from natjax.training.bigrams import expected_bigrams

A, B, SLOTS = 4, 5, 5
pytestmark = pytest.mark.usefixtures("float64")


def collapse(labels):
    return tuple(label for label, _ in itertools.groupby(labels) if label != BLANK)


@pytest.fixture
def probs():
    """[L, V], with two slots of padding."""
    table = np.zeros((SLOTS + 2, 6))
    table[:, [BLANK, A, B]] = np.random.default_rng(0).dirichlet(np.ones(3), SLOTS + 2)
    return table


@pytest.fixture
def by_output(probs):
    found = defaultdict(dict)
    for labels in itertools.product([BLANK, A, B], repeat=SLOTS):
        found[collapse(labels)][labels] = probs[range(SLOTS), labels].prod()
    return found


def arguments(probs, outputs, slots=SLOTS):
    target = np.array([[*output, EOS, *[PAD] * (6 - len(output))] for output in outputs])
    emissions = np.log(probs + 1e-300)[:, interleaved(target)].swapaxes(0, 1)
    return emissions, target, length_mask(np.full(len(target), slots), len(probs))


def test_the_sum_is_that_of_all_alignments_and_outputs_sum_to_one(probs, by_output):
    found = np.exp(over_alignments(*arguments(probs, by_output), jnp.logaddexp))
    np.testing.assert_allclose(found, [sum(each.values()) for each in by_output.values()])
    assert found.sum() == pytest.approx(1)


def test_the_number_of_alignments():
    counts = over_alignments(*arguments(np.ones((6, 6)), [(A, B), (A, A)], 4), jnp.logaddexp)
    np.testing.assert_allclose(np.exp(counts), [math.comb(6, 4), math.comb(5, 4)])


def test_the_best_alignment_is_the_likeliest(probs, by_output):
    expected = [[*max(each, key=each.get), PAD, PAD] for each in by_output.values()]
    assert best_alignment(*arguments(probs, by_output)).tolist() == expected


def test_a_tie_still_gives_one_whole_alignment():
    outputs = [(A, B), (A, A), (B,)]
    found = np.array(best_alignment(*arguments(np.ones((SLOTS, 6)), outputs)))
    assert [collapse(row) for row in found] == outputs
    assert [tuple(row[is_written(row)]) for row in found] == outputs


def test_a_pair_that_does_not_fit_is_counted_and_teaches_nothing(probs, by_output):
    outputs = [*itertools.product([A, B], repeat=4), (A, B) * 3]
    _, target, mask = arguments(probs, outputs)
    fits = np.array([output in by_output for output in outputs])
    rng, head = np.random.default_rng(0), Ctc().bind({"params": {"length_bias": np.zeros(1)}})
    table, states = rng.normal(size=(6, 4)), rng.normal(size=(*mask.shape, 4))

    def loss(states):
        terms = head.terms(Embedding(jnp.array(table), table), states, jnp.array(target), mask)
        return terms["tokens"].total, terms

    gradient, terms = jax.jit(jax.grad(loss, has_aux=True))(states)
    assert terms["too_long"].total == (~fits).sum() > 0
    assert terms["tokens"].tokens == 5 * fits.sum() and terms["tokens"].total < 100 * fits.sum()
    assert (np.abs(gradient).sum((1, 2)) > 0).tolist() == fits.tolist()


def test_further_paths_are_the_cheapest_changes_of_one_slot_that_change_the_output():
    rng = np.random.default_rng(0)
    labels = np.array([[rng.permutation([BLANK, A, B])[:2] for _ in range(7)] for _ in range(20)])
    log_probs = -np.sort(rng.exponential(size=labels.shape))
    mask = length_mask(np.full(20, 6), 7)
    nearest = jax.jit(nearest_alignments, static_argnums=3)
    found, scores = map(np.array, nearest(labels.swapaxes(1, 2), log_probs.swapaxes(1, 2), mask, 3))
    for row in range(20):
        paths = [
            (log_probs[row, range(6), ranks].sum(), collapse(labels[row, range(6), ranks]))
            for ranks in [np.zeros(6, int), *np.eye(6, dtype=int)]
        ]
        expected = [paths[0], *sorted((p for p in paths if p[1] != paths[0][1]), reverse=True)][:3]
        real = scores[row] > IMPOSSIBLE / 2
        assert [collapse(path) for path in found[row, real]] == [p[1] for p in expected]
        np.testing.assert_allclose(scores[row, real], [p[0] for p in expected])


def test_expected_bigram_counts(probs, by_output):
    expected = Counter()
    for output, each in by_output.items():
        for bigram in itertools.pairwise(output):
            expected[bigram] += sum(each.values())
    words = (A, A, B, B, A)
    _, target, mask = arguments(probs, [words])
    counts, total = expected_bigrams(jnp.array(probs[None]), mask, target)
    np.testing.assert_allclose(counts[0, :4], [expected[b] for b in itertools.pairwise(words)])
    np.testing.assert_allclose(total, expected.total())
