import numpy as np
import pytest

from natjax.structs import Source
from natjax.training.contrastive import contrast


def loss(vectors, blank_rows=0, padding=0, ids=None):
    ids = np.arange(5, 5 + len(vectors)) if ids is None else np.array(ids)
    spare = [(0, blank_rows), (0, padding)]
    states = np.pad(np.float32(vectors)[:, None], [*spare, (0, 0)], constant_values=7)
    side = Source(np.pad(ids[:, None], spare), states)
    term = contrast(side, side, 0.5)
    return float(term.total / term.tokens)


def test_the_loss_has_its_closed_forms():
    assert loss(np.ones((4, 3))) == pytest.approx(np.log(4), rel=1e-4)
    assert loss(np.eye(4)) == pytest.approx(np.log(1 + 3 * np.exp(-2)), rel=1e-4)
    assert loss(np.ones((1, 3))) == 0


def test_padding_and_scale_change_nothing():
    vectors = np.random.default_rng(0).normal(size=(4, 6))
    assert loss(vectors * [[1], [9], [2], [3]], 2, 3) == pytest.approx(loss(vectors), rel=1e-4)


def test_a_copy_of_the_right_translation_is_no_negative():
    assert loss(np.ones((2, 3)), ids=[5, 5]) == 0
