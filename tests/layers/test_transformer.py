import jax
import jax.numpy as jnp
import numpy as np
import pytest

from natjax.heads.softmax import Softmax
from natjax.layers.block import Block, dropout
from natjax.layers.precision import in_precision
from natjax.layers.transformer import Stack, with_depth
from natjax.models.left_to_right import LeftToRight
from natjax.models.model import Encoder, Model
from natjax.structs import BOS, EOS, Batch

pytestmark = pytest.mark.device

BLOCK = Block(16, 24, 2)
MODEL = Model(Encoder(Stack(BLOCK, 2)), LeftToRight(Stack(BLOCK, 2), Softmax()), vocabulary=12)
BATCH = Batch(
    np.array([[5, 6, 7, 8, EOS], [9, 4, EOS, 0, 0]]),
    np.array([[4, 9, 10, 11, 5, EOS], [7, 7, 8, 6, 4, EOS]]),
)


@pytest.fixture(scope="module")
def params(shaken):
    made = jax.jit(MODEL.init)(jax.random.key(0), BATCH, 0.0)["params"]
    return jax.tree.map(jnp.float32, shaken(made))


def test_cached_steps_give_the_teacher_forced_logits(params):
    @jax.jit
    def both(params):
        model = MODEL.bind({"params": params})
        source, decoder = model.encode(BATCH.source_BxS), model.decoder
        forced = decoder.head.log_probs(
            model.shared, decoder.states(model.shared, source, BATCH[1])
        )
        cache, step = decoder.start(model.shared, source, 2, 6)
        previous = np.insert(BATCH.target_BxT[:, :-1], 0, BOS, axis=1).T
        stepped = jax.lax.scan(lambda c, x: step(c, *x)[::-1], cache, (previous, np.arange(6)))[1]
        return stepped.swapaxes(0, 1), forced

    np.testing.assert_allclose(*both(params), atol=1e-4)


def test_the_cache_takes_blocks_at_each_rows_own_position(params):
    x = np.random.default_rng(0).normal(size=(2, 6, 16)).astype("float32")

    @jax.jit
    def both(params):
        model = MODEL.bind({"params": params})
        source, stack = model.encode(BATCH.source_BxS), model.decoder.stack
        cache, extend = stack.start(source, 2, 6)
        _, cache = extend(cache, x[:, :4], jnp.array([0, 0]))
        late, _ = extend(cache, np.stack([x[0, 4:6], x[1, 1:3]]), jnp.array([4, 1]))
        whole = stack(x, jnp.tri(6, dtype=bool)[None], source)
        return late, jnp.stack([whole[0, 4:6], whole[1, 1:3]])

    np.testing.assert_allclose(*both(params), atol=1e-4)


def test_candidates_that_share_a_source_score_as_if_each_had_a_copy(params):
    score = jax.jit(lambda *ids: MODEL.apply({"params": params}, *ids, method="score"))
    targets = BATCH.target_BxT[[0, 1, 1, 0]]
    copies = BATCH.source_BxS.repeat(2, axis=0)
    np.testing.assert_allclose(score(BATCH.source_BxS, targets), score(copies, targets), rtol=1e-5)


def test_bfloat16_products_keep_the_gradient(params):
    def gradient(precision):
        def loss(params):
            return MODEL.apply({"params": in_precision(params, precision)}, BATCH, 0.0)["tokens"][0]

        return np.concatenate([g.ravel() for g in jax.tree.leaves(jax.jit(jax.grad(loss))(params))])

    exact, rounded = gradient("float32"), gradient("bfloat16")
    assert rounded.dtype == np.float32
    assert 0 < np.linalg.norm(rounded - exact) < 0.1 * np.linalg.norm(exact)


def test_dropout_drops_its_share_and_keeps_the_mean():
    dropped = dropout(jnp.ones((50, 40, 64)), 0.25, jax.random.key(0))
    assert (dropped == 0).mean() == pytest.approx(0.25, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


def test_a_deepened_stack_starts_as_the_same_function_and_a_shallow_one_keeps_the_top():
    block, visible = Block(8, 8, 2), np.ones((1, 1, 3), bool)
    x = np.random.default_rng(0).normal(size=(2, 3, 8)).astype("f")
    weights = Stack(block, 2).init(jax.random.key(0), x, visible)["params"]
    np.testing.assert_allclose(
        Stack(block, 5).apply({"params": with_depth(weights, 5)}, x, visible),
        Stack(block, 2).apply({"params": weights}, x, visible),
        atol=1e-5,
    )
    assert (with_depth(weights, 1)["blocks"]["ffn_out"] == weights["blocks"]["ffn_out"][1:]).all()
