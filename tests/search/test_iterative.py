"""The compiled loops against plain ones, run on one unpadded candidate at a time."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from natjax.heads.softmax import Softmax
from natjax.latents.length import Length
from natjax.layers.block import Block
from natjax.layers.transformer import Stack
from natjax.models.model import Encoder, Model
from natjax.models.refining import Refining
from natjax.models.revealing import Masked
from natjax.search.iterative import MaskPredict, Refine, remasked
from natjax.structs import EOS, PAD, Batch, Plan, length_mask
from natjax.training.step import complete

BLOCK = Block(8, 8, 2)
IDS = np.array([[4, 5, 6, 7, EOS], [9, 7, EOS, PAD, PAD]])
LENGTHS = np.array([[5, 3], [3, 5]])


@pytest.mark.parametrize(("passes", "expected"), [(4, [7, 5, 2]), (10, [*range(9, 0, -1)])])
def test_the_schedule(passes, expected):
    mask, confidence = length_mask(np.array([10]), 12), -np.arange(12.0)[None]
    for done, count in enumerate(expected, 1):
        hidden = remasked(confidence, mask, passes - done, passes)
        assert np.flatnonzero(hidden).tolist() == [*range(10 - count, 10)]


def bound(decoder, shaken):
    model = Model(Encoder(Stack(BLOCK, 1)), decoder, vocabulary=30)
    params = shaken(complete(model, {}, Batch(IDS, IDS), 0), 0.5)
    return model.bind({"params": jax.tree.map(jnp.asarray, params)})


def found_by(search, model):
    def fill():
        return search.fill(model, None, model.encode(IDS), Plan(jnp.array(LENGTHS), None), 8)

    return jax.tree.map(np.array, jax.jit(fill)())


def passing(model, stack):
    @jax.jit
    def run(inputs, source):
        states = stack(inputs, np.ones((1, 1, 1), bool), source)
        log_probs = jax.nn.log_softmax(model.shared.logits(states))[0, :, EOS + 1 :]
        return states, log_probs.argmax(-1) + EOS + 1, log_probs.max(-1)

    return run


def each_alone(model):
    for (row, column), length in np.ndenumerate(LENGTHS):
        source = jax.jit(lambda ids: model.encode(ids))(IDS[row][None])
        slots = model.decoder.latent.slots(model.shared, source, np.array([length]), length)
        yield (row, column), source, slots.inputs_NxTxD


@pytest.mark.parametrize("passes", [1, 4])
def test_mask_predict(shaken, passes):
    model = bound(Masked(Stack(BLOCK, 1), Softmax(), Length()), shaken)
    found, run = found_by(MaskPredict(passes, 2), model), passing(model, model.decoder.stack)
    for index, source, empty in each_alone(model):
        tokens, confidence = map(np.array, run(empty, source)[1:])
        for done in range(1, passes):
            hidden = confidence.argsort()[: len(tokens) * (passes - done) // passes]
            shown = np.array(model.shared.tokens(tokens))
            shown[hidden] = 0
            _, new, sure = run(empty + shown, source)
            tokens[hidden], confidence[hidden] = new[hidden], sure[hidden]
        assert found.tokens_BxKxT[index][: len(tokens) + 2].tolist() == [*tokens, EOS, PAD]
        assert found.score_BxK[index] == pytest.approx(confidence.mean(), abs=1e-4)


def test_merging_and_the_length_bonus_change_only_what_they_say(shaken):
    model = bound(Masked(Stack(BLOCK, 1), Softmax(), Length()), shaken)
    plain, merged = (
        found_by(search, model)
        for search in (MaskPredict(1, 2), MaskPredict(1, 2, merge=True, length_bonus=0.5))
    )
    assert (plain.tokens_BxKxT != merged.tokens_BxKxT).any()
    for index in np.ndindex(LENGTHS.shape):
        runs = [token for token, _ in itertools.groupby(plain.tokens_BxKxT[index]) if token > EOS]
        assert merged.tokens_BxKxT[index][: len(runs) + 1].tolist() == [*runs, EOS]
        assert merged.score_BxK[index] == pytest.approx(plain.score_BxK[index] + len(runs) / 2)


def test_spare_slots_are_a_share_of_each_planned_length(shaken):
    model = bound(Refining(Stack(BLOCK, 1), Softmax(), Length(), Stack(BLOCK, 1)), shaken)
    plain, spare = jax.jit(
        lambda: [Refine(1, 3, spare=s).plan(model, model.encode(IDS)).length_BxK for s in (0, 1)]
    )()
    assert (spare == 2 * plain).all()


@pytest.mark.parametrize("adaptive", [False, True])
def test_refinement(shaken, adaptive):
    model = bound(Refining(Stack(BLOCK, 1), Softmax(), Length(), Stack(BLOCK, 1)), shaken)
    found, counts = found_by(Refine(6, 2, adaptive), model), set()
    draft, refine = (passing(model, s) for s in (model.decoder.stack, model.decoder.refiner))
    for index, source, empty in each_alone(model):
        states, tokens, _ = draft(empty, source)
        history = [tokens.tolist()]
        while len(history) < 6 and not (adaptive and history[-2:] == history[-1:] * 2):
            new, tokens, _ = refine(states + model.shared.sequence(tokens[None]), source)
            history.append(tokens.tolist())
            states = new if len(history) < 4 else states  # training has four passes
        merged = [token for token, _ in itertools.groupby(history[-1])]
        assert found.tokens_BxKxT[index][: len(merged) + 1].tolist() == [*merged, EOS]
        assert found.origin_BxKxT[index][len(merged)] == len(history)
        counts.add(len(history))
    assert (min(counts) < 6) == adaptive
