"""Whatever the drafter, the output is the verifier's greedy one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from natjax.heads.softmax import Softmax
from natjax.layers.block import Block
from natjax.layers.transformer import Stack
from natjax.models.drafter import Drafter
from natjax.models.left_to_right import LeftToRight
from natjax.models.model import Encoder, Model
from natjax.search.base import limits
from natjax.search.left_to_right import Greedy
from natjax.search.speculative import Speculative, in_rounds, variants, verifying
from natjax.structs import EOS, MASK, PAD, Batch
from natjax.training.step import complete

BLOCK, WIDTH = Block(16, 16, 2), 40
_WORDS = np.random.default_rng(0).integers(4, 8, (12, 6))
_ENDS = np.array([*range(1, 6), *range(1, 6), 3, -1])[:, None]
IDS = np.where(np.arange(6) < _ENDS, _WORDS, EOS * (np.arange(6) == _ENDS))
pytestmark = pytest.mark.usefixtures("float64")


def bound(decoder, shaken):
    model = Model(Encoder(Stack(BLOCK, 1)), decoder, vocabulary=8)
    params = shaken(complete(model, {}, Batch(IDS, IDS), 0), 1.0)
    return model.bind({"params": jax.tree.map(jnp.asarray, params)})


def run(search, model, teacher=None):
    found = jax.jit(lambda: search.fill(model, teacher, model.encode(IDS), None, 6))()
    return jax.tree.map(lambda array: np.array(array[:, 0]), found)


@pytest.fixture
def verifier(shaken):
    return bound(LeftToRight(Stack(BLOCK, 2), Softmax()), shaken)


def rows(found):
    return [row[row != PAD].tolist() for row in found.tokens_BxKxT]


@pytest.mark.parametrize("block", [1, 4])
def test_any_drafter_gives_the_greedy_output_in_the_rounds_expected(verifier, shaken, block):
    greedy = run(Greedy(), verifier)
    lengths = np.array([*map(len, rows(greedy))])
    truth = jnp.pad(greedy.tokens_BxKxT, [(0, 0), (0, block)])

    @jax.jit
    def with_oracle(is_right):
        def draft(state, tokens, known):
            right = jnp.take_along_axis(truth, known[:, None] + jnp.arange(block), 1)
            return jnp.where(is_right, right, MASK), None, None, state

        source = verifier.encode(IDS)
        found = in_rounds(
            *verifying(verifier, source, WIDTH, draft, ()), limits(verifier, source)[0], WIDTH
        )
        return jax.tree.map(lambda array: array[:, 0], found)

    assert len(set(lengths)) > 4 and lengths[2] == 2 * 4 + 10  # some end, and some meet their limit
    for is_right, rounds in [(True, -(-lengths // (block + 1))), (False, lengths)]:
        found = jax.tree.map(np.array, with_oracle(is_right))
        assert rows(found) == rows(greedy)
        assert found.origin_BxKxT[range(11), lengths[:11] - 1].tolist() == rounds[:11].tolist()

    found = run(
        Speculative(drafts=block),
        bound(Drafter(Stack(BLOCK, 1), Softmax(), block), shaken),
        verifier,
    )
    assert rows(found) == rows(greedy)
    np.testing.assert_allclose(found.score_BxK, greedy.score_BxK, rtol=1e-6)


def test_further_drafts_change_the_tokens_most_likely_to_be_the_first_mistake():
    probabilities = np.array([[[0.8, 0.15, 0.05, 0], [0.4, 0.5, 0.1, 0], [0.45, 0, 0.55, 0]]])
    # Their chances are 0.8 * 0.4, 0.8 * 0.5 * 0.45 and 0.15.
    found = variants(np.array([[0, 1, 2]]), jnp.log(probabilities), 4)
    assert found.tolist() == [[[0, 1, 2], [0, 0, 2], [0, 1, 0], [1, 1, 2]]]


def test_a_cached_draft_is_the_one_that_training_teaches(shaken):
    model = bound(Drafter(Stack(BLOCK, 2), Softmax(), 3), shaken)
    found = run(Speculative(verify=False), model).tokens_BxKxT

    @jax.jit
    def drafted(known):
        shown = jnp.where(jnp.arange(found.shape[1]) < known, found, MASK)
        states = model.decoder.states(model.shared, model.encode(IDS), shown)
        return model.decoder.head.predict(model.shared, states)

    for known in (0, 3, 6):
        block = found[:, known : known + 3]
        assert block.any() and (drafted(known)[:, known : known + 3] == block)[block != PAD].all()
