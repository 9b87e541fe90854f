import itertools
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from natjax.training import reinforce
from natjax.training.gleu import gains, gleu
from natjax.training.reinforce import Reinforce, traversal

RNG = np.random.default_rng(0)


def by_multisets(output, reference):
    def grams(ids):
        ids = [int(i) for i in ids if i]
        return Counter(tuple(ids[i : i + n]) for n in (1, 2, 3, 4) for i in range(len(ids) - n + 1))

    ours, theirs = grams(output), grams(reference)
    return (ours & theirs).total() / max(ours.total(), theirs.total(), 1)


@pytest.mark.parametrize(
    ("output", "expected"), [([4, 5, 6, 7], 1), ([4, 5, 5, 7], 0.4), ([4, 5, 6, 0], 0.6)]
)
def test_gleu_by_hand(output, expected):
    assert jax.jit(gleu)(np.array(output), np.array([4, 5, 6, 7])) == pytest.approx(expected)


def test_gleu_and_its_gains_equal_multisets_on_padded_sentences():
    score, change = jax.jit(gleu), jax.jit(gains)
    for _ in range(40):
        output, reference = RNG.integers(4, 7, (2, 8)) * (np.arange(8) < RNG.integers(1, 9, (2, 1)))
        choices, before = RNG.integers(4, 8, (8, 2)), by_multisets(output, reference)
        assert score(output, reference) == pytest.approx(before)
        found = np.asarray(change(output, reference, choices))
        for t, c in itertools.product(np.flatnonzero(output), range(2)):
            changed = np.where(np.arange(8) == t, choices[t, c], output)
            assert found[t, c] == pytest.approx(by_multisets(changed, reference) - before, abs=1e-6)


# Three slots and the four pieces 4 to 7.
LOGITS, REFERENCE = RNG.normal(size=(3, 4)).astype("f"), np.array([4, 5, 4])
SENTENCES = np.array([*itertools.product(range(4), repeat=3)])
REWARDS = np.array([by_multisets(sentence + 4, REFERENCE) for sentence in SENTENCES])


def chances(logits):
    return jax.nn.softmax(logits)[np.arange(3), SENTENCES].prod(-1)


def estimate(objective, key):
    def surrogate(logits):
        log_probs = jnp.pad(jax.nn.log_softmax(logits), [(0, 0), (4, 0)], constant_values=-1e9)
        return objective.surrogate(log_probs, REFERENCE, key)[0]

    return jax.grad(surrogate)(LOGITS)


@pytest.mark.parametrize(
    "objective", [*(Reinforce(k, 1) for k in (0, 1, 3, 4)), Reinforce(0, 1, True)]
)
def test_the_estimator_is_unbiased_over_every_draw(objective, monkeypatch):
    def weighted(sentence, tail):
        """The estimate for these draws, times their chance under what they are drawn from."""
        scripted, chance = iter([sentence, tail]), []

        def draw(key, weights, count):
            drawn, total = next(scripted) + 4, weights.sum(-1)
            own = weights[np.arange(3), drawn] / jnp.maximum(total, 1e-30)
            chance.append(jnp.where(total > 0, own, 1 / 4).prod())
            return drawn[:, None]

        monkeypatch.setattr(reinforce, "_draw", draw)
        return estimate(objective, jax.random.key(0)) * chance[0] * [*chance, 1 / 64][1]

    each = jax.jit(jax.vmap(jax.vmap(weighted, (None, 0)), (0, None)))(SENTENCES, SENTENCES)
    exact = jax.grad(lambda logits: chances(logits) @ REWARDS)(LOGITS)
    np.testing.assert_allclose(each.sum((0, 1)), exact, atol=1e-5)


def test_traversal_has_less_variance_than_plain_reinforce():
    keys = jax.random.split(jax.random.key(0), 2000)
    exact = jax.grad(lambda logits: chances(logits) @ REWARDS)(LOGITS)
    top_k, plain = (
        jax.jit(jax.vmap(lambda key, o=o: estimate(o, key)))(keys)
        for o in (Reinforce(top=2), Reinforce(plain=True))
    )
    np.testing.assert_allclose(top_k.mean(0), exact, atol=2e-3)
    assert top_k.var(0).sum() < plain.var(0).sum() / 2


def test_an_empty_tail_has_no_mass_and_gives_no_nan():
    choices, mass = traversal(jnp.array([[0, 1.0, 0, 0]]), 1, jax.random.key(0))
    assert choices[0, 0] == 1 and 0 <= choices[0, 1] < 4 and mass.tolist() == [[1, 0]]
