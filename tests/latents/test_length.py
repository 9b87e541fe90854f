import jax
import numpy as np
import pytest

from natjax.latents.length import Length
from natjax.structs import EOS, Facts, Source

LATENT = Length(multiple=4)
WORDS = np.arange(1, 41)
SOURCE = Source(
    5 * (np.arange(41) <= WORDS[:, None]), np.random.default_rng(0).normal(size=(40, 41, 8))
)


@pytest.fixture(scope="module")
def latent(shaken):
    return LATENT.bind(shaken(LATENT.init(jax.random.key(0), SOURCE, method="distribution")))


def test_probabilities_sum_to_one_over_the_legal_lengths_within_20(latent):
    lengths, log_probs = map(np.asarray, latent.distribution(SOURCE)[:2])
    np.testing.assert_array_equal(lengths - WORDS[:, None], [range(-20, 21)] * 40)
    np.testing.assert_allclose(np.exp(log_probs).sum(1), 1, rtol=1e-5)
    np.testing.assert_array_equal(np.exp(log_probs) > 0, (lengths > 0) & (lengths % 4 == 0))


def test_only_legal_lengths_are_proposed_best_first(latent):
    every, plan = latent.distribution(SOURCE), latent.propose(SOURCE, 8)
    assert (plan.length_BxK > 0).all() and (plan.length_BxK % 4 == 0).all()
    best = every.length_BxK[np.arange(40), every.log_prob_BxK.argmax(1)]
    np.testing.assert_array_equal(plan.length_BxK[:, 0], best)


def test_targets_are_filled_with_eos_and_a_far_length_moves_to_the_nearest_class(latent):
    source = Source(*(array[:3] for array in SOURCE[:2]))
    target = np.zeros((3, 32), int)
    for row, length in zip(target, (4, 5, 30), strict=True):
        row[: length + 1] = [9] * length + [EOS]
    inferred = latent.infer(None, source, target, None, 0.0)
    assert inferred.target_NxT[:2, :9].tolist() == [[9] * 4 + [0] * 5, [9] * 5 + [EOS] * 3 + [0]]
    assert inferred.canvas.mask_NxT.sum(1).tolist() == [4, 8, 32]
    lengths, log_probs, _ = latent.distribution(source)
    np.testing.assert_allclose(inferred.log_weight_N, log_probs[lengths == np.c_[[4, 8, 20]]])


def test_the_reach_widens_to_what_the_corpus_needs():
    assert [LATENT.fitted(Facts((), difference)).reach for difference in (5, 33)] == [20, 33]
