"""Glancing, a CMLM's masks and the refiner's noise."""

import math
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from natjax.heads.ctc import Ctc
from natjax.heads.dag import Dag
from natjax.heads.softmax import Softmax
from natjax.latents.length import Length
from natjax.latents.upsample import Upsample
from natjax.layers.block import Block
from natjax.layers.transformer import Stack
from natjax.models.model import Encoder, Model
from natjax.models.parallel import Parallel
from natjax.models.refining import KEEP, REPEAT, REPLACE, SWAP, corrupt, edits
from natjax.models.revealing import Glancing, Masked, hide
from natjax.structs import EOS, PAD, Batch, length_mask
from natjax.training.step import complete, total

BLOCK = Block(8, 8, 2, dropout=0.1)
IDS = np.array([[4, 5, 6, 7, 8, 9, 4, EOS], [9, 7, 5, EOS, *[PAD] * 4], [PAD] * 8])
BATCH, RNGS = Batch(IDS, IDS), {"noise": jax.random.key(1), "dropout": jax.random.key(2)}
every_head = pytest.mark.parametrize(
    "parts",
    [lambda: (Softmax(), Length()), lambda: (Ctc(), Upsample()), lambda: (Dag(2), Upsample())],
    ids=["softmax", "ctc", "dag"],
)


def built(kind, *parts):
    return Model(Encoder(Stack(BLOCK, 1)), kind(Stack(BLOCK, 1), *parts), vocabulary=10)


def keys(count):
    return jax.random.split(jax.random.key(0), count)


@every_head
def test_glancing_reveals_its_share_of_the_wrong_slots(parts):
    def glance(model):
        decoder, source = model.decoder, model.encode(IDS)
        canvas, target, _, _ = decoder.latent.infer(model.shared, source, IDS, None, 0)
        states = decoder.states(canvas, source)
        aligned = decoder.head.align(model.shared, states, target, canvas.mask_NxT)
        return aligned, decoder.glance(model.shared, source, canvas, target, 0.7, keys(3))[1]

    model = built(Glancing, *parts())
    variables = {"params": complete(model, {}, BATCH, 0)}
    (reference, predicted), revealed = jax.jit(lambda: model.apply(variables, method=glance))()
    wrong = ((reference != predicted) & (reference != PAD)).sum(-1).tolist()
    assert revealed.sum(-1).tolist() == [math.floor(0.7 * count) for count in wrong]
    assert revealed[0].any() and (reference[revealed] != PAD).all()


def test_a_ratio_of_zero_is_no_glancing_at_all():
    plain = built(Parallel, Ctc(), Upsample())
    params = complete(plain, {}, BATCH, 0)

    def outcome(model):
        def loss(params):
            return total(model.apply({"params": params}, BATCH, 0.5, rngs=RNGS))

        return np.hstack(
            [*map(np.ravel, jax.tree.leaves(jax.jit(jax.value_and_grad(loss))(params)))]
        )

    np.testing.assert_allclose(
        outcome(built(Glancing, Ctc(), Upsample(), 0.0, 0.0)), outcome(plain), atol=1e-5
    )


@pytest.mark.parametrize("kind", [Glancing, Masked])
def test_a_token_is_either_shown_or_scored(kind):
    """The states follow the tokens that are not scored, and no others."""
    model = built(kind, Softmax(), Length())
    variables = {"params": complete(model, {}, BATCH, 0)}

    def output(model, shift):
        embedding = model.shared.replace(table_VxD=model.shared.table_VxD + shift)
        states, target, _, _ = model.decoder(embedding, model.encode(IDS), BATCH, 0.0)
        return states[1, :3, 0].sum(), target[1, :3]

    @jax.jit
    def read(key):
        def run(shift):
            return model.apply(variables, shift, method=output, rngs={"noise": key})

        return jax.grad(run, has_aux=True)(jnp.zeros((10, 8)))

    seen = set()
    for key in keys(8):
        gradient, scored = read(key)
        shown = set(np.flatnonzero(abs(gradient).sum(-1)).tolist())
        assert shown == {9, 7, 5} - set(scored.tolist())
        seen |= shown
    assert seen


def test_each_number_of_masks_is_as_likely_and_so_is_each_subset():
    hidden = np.array(jax.jit(hide)(keys(18_000), length_mask(np.full(18_000, 3), 5)))
    subsets = Counter(map(tuple, hidden.tolist()))
    assert len(subsets) == 7 and not hidden[:, 3:].any()
    for subset, count in subsets.items():
        assert count / 18_000 == pytest.approx(1 / (3 * math.comb(3, sum(subset))), abs=0.01)


def test_corruption_equals_editing_a_list():
    target = np.tile(np.where(IDS > EOS, IDS, PAD), (100, 1))
    kinds, random = map(
        np.array, jax.jit(edits, static_argnums=(2, 3))(keys(300), target, 0.63, 10)
    )
    assert (kinds != KEEP).sum(-1).tolist() == [4, 1, 0] * 100
    assert set(kinds.ravel()) == {KEEP, REPEAT, REPLACE, SWAP} and set(random.ravel()) == {
        *range(4, 10)
    }

    expected = target.copy()
    for row, t in np.argwhere(kinds != KEEP):
        this, following = expected[row, t : t + 2]
        expected[row, t : t + 2] = {
            REPEAT: (this, this),
            REPLACE: (random[row, t], following),
            SWAP: (following, this),
        }[kinds[row, t]]
    found = np.array(corrupt(target, (kinds, random)))
    assert (found == expected).all() and ((found == PAD) == (target == PAD)).all()
