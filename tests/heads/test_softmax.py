import numpy as np
import optax
import pytest

from natjax.heads.softmax import Softmax
from natjax.layers.embedding import Embedding

pytestmark = pytest.mark.device

RNG = np.random.default_rng(0)
TABLE, STATES = RNG.normal(size=(9, 4)).astype("f"), RNG.normal(size=(2, 3, 4)).astype("f")
TARGET = np.array([[4, 8, 3], [5, 3, 0]])


def cross_entropy(smoothing):
    labels = optax.smooth_labels(np.eye(9)[TARGET], smoothing)
    return np.asarray(optax.softmax_cross_entropy(STATES @ TABLE.T, labels)) * (TARGET != 0)


def test_the_loss_is_smoothed_and_the_score_is_not():
    head, embedding = Softmax(0.1), Embedding(TABLE, TABLE)
    term = head.loss(embedding, STATES, TARGET)
    assert (term.total, term.tokens) == (pytest.approx(cross_entropy(0.1).sum(), rel=1e-5), 5)
    np.testing.assert_allclose(
        head.score(embedding, STATES, TARGET), -cross_entropy(0).sum(1), 1e-5
    )


def test_predictions_are_never_pad_unk_or_bos():
    predicted = Softmax().predict(Embedding(TABLE, TABLE), STATES)
    np.testing.assert_array_equal(predicted, 3 + (STATES @ TABLE[3:].T).argmax(-1))
