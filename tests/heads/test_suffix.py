from itertools import product

import jax
import numpy as np
import pytest

from natjax.heads.softmax import Softmax
from natjax.heads.suffix import StemSuffix
from natjax.layers.block import Block
from natjax.layers.recurrent import Attentional, Bidirectional, Recurrent
from natjax.layers.transformer import Stack
from natjax.models.left_to_right import LeftToRight
from natjax.models.model import Encoder, Model
from natjax.search import left_to_right
from natjax.structs import EOS, Batch
from natjax.training.step import complete, total

V, SOURCE = 7, np.array([[4, 5, 6, EOS]])
WORDS = [stem + V * suffix for stem in (4, 5, 6) for suffix in (0, 1)]
STACKS = {
    "transformer": (Stack(Block(8, 8, 2), 1), Stack(Block(8, 8, 2), 1)),
    "rnn": (Stack(Bidirectional(8, 4, 1), 1), Recurrent(Attentional(8, 12, 1), 2)),
}


@pytest.fixture(scope="module", params=STACKS)
def model(request, shaken):
    encoder, decoder = STACKS[request.param]
    head = StemSuffix(Softmax(smoothing=0), suffixes=2)
    model = Model(Encoder(encoder), LeftToRight(decoder, head), V)
    return model.bind({"params": shaken(complete(model, {}, Batch(SOURCE, SOURCE), 0), 0.3)})


def compiled(model, function):
    unbound, variables = model.unbind()
    return jax.device_get(jax.jit(lambda variables: function(unbound.bind(variables)))(variables))


def test_each_step_is_a_distribution_and_the_loss_its_likelihood(model):
    # PAD has no score, so its share is taken from the stems' own softmax.
    tokens = np.array([[1, 2, EOS, *WORDS, 1 + V, EOS + V]]).T
    target = np.array([[4 + V, 6, EOS]])

    def figures(model):
        state = model.decoder.states(model.shared, model.encode(SOURCE), tokens[:1])
        padding = jax.nn.softmax(model.shared.logits(state))[0, 0, 0]
        loss = 2 * 3 * total(model(Batch(SOURCE, target), 0.0))
        return model.score(SOURCE, tokens), padding, loss, model.score(SOURCE, target)[0]

    scores, padding, loss, score = compiled(model, figures)
    assert np.exp(scores).sum() + padding == pytest.approx(1, rel=1e-5)
    assert loss == pytest.approx(-score, rel=1e-5)


def test_a_wide_beam_finds_the_best_sequence_of_stems_and_suffixes(model, monkeypatch):
    monkeypatch.setattr(left_to_right, "limits", lambda *_: (np.array([3]), 3))
    every = np.array([[*w, EOS, 0, 0][:3] for n in range(3) for w in product(WORDS, repeat=n)])
    search = left_to_right.Beam(16, length_penalty=0)
    scores, found = compiled(
        model, lambda m: (m.score(SOURCE, every), search.fill(m, None, m.encode(SOURCE), None, 4))
    )
    best = {}  # for each sequence of stems, best first
    for index in np.argsort(-scores):
        best.setdefault(tuple(every[index] % V), index)
    order = [*best.values()]
    assert found.tokens_BxKxT[0, : len(order)].tolist() == every[order].tolist()
    np.testing.assert_allclose(found.score_BxK[0, : len(order)], scores[np.array(order)], rtol=1e-4)


def test_a_state_sees_only_earlier_stems_and_a_suffix_its_own_stem(model):
    targets = np.array([[4, 5, 6], [4 + V, 6, 6]])

    def outputs(model):
        states = model.decoder.states(model.shared, model.encode(SOURCE), targets)
        return states, model.head.given(model.shared)(states, targets % V)

    states, suffixes = compiled(model, outputs)
    np.testing.assert_allclose(states[0, :2], states[1, :2], atol=1e-6)
    assert abs(states[0, 2] - states[1, 2]).max() > 1e-3
    assert abs(suffixes[0, 1] - suffixes[1, 1]).max() > 1e-3
