import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from natjax.heads.softmax import Softmax
from natjax.latents.copy import fertility_index
from natjax.latents.fertility import Fertility
from natjax.layers.block import Block
from natjax.layers.positional import PositionalBlock
from natjax.layers.transformer import Stack
from natjax.models.left_to_right import LeftToRight
from natjax.models.model import Encoder, Model
from natjax.models.parallel import Parallel
from natjax.structs import EOS, Batch
from natjax.training.objectives import TeacherApproval, expected_surprise, reinforce
from natjax.training.step import complete

BLOCK = PositionalBlock(8, 8, 2)
DECODER = Parallel(Stack(BLOCK, 1), Softmax(), Fertility(classes=3))
MODEL = Model(Encoder(Stack(Block(8, 8, 2), 1)), DECODER, vocabulary=8)
LINKS = [2, 0, 0, 3]
BATCH = Batch(
    np.array([[4, 5, 6, EOS, 0]]), np.array([[7, 5, 4, EOS, 0]]), np.c_[[*LINKS, 0]][None]
)
EVERY = np.array([[*f, 1, 0] for f in itertools.product(range(3), repeat=3)])


@pytest.fixture(scope="module")
def model(shaken):
    return MODEL.bind({"params": jax.tree.map(jnp.float32, shaken(complete(MODEL, {}, BATCH, 0)))})


def test_links_become_fertilities_whose_copy_is_the_sorted_links(model):
    fertilities = model.decoder.latent.aligned(BATCH)
    assert fertilities.tolist() == [[2, 0, 1, 1, 0]]
    assert fertility_index(fertilities, 4).tolist() == [sorted(LINKS)]


def test_argmax_average_and_draws_follow_the_distribution(model):
    latent, source = model.decoder.latent, model.encode(BATCH.source_BxS)
    chances = np.exp(latent.log_prob(source, EVERY[None])[0])
    assert chances.sum() == pytest.approx(1, rel=1e-5)
    plan = latent.propose(source, 1)
    assert plan.choice_NxC.tolist() == [EVERY[chances.argmax()].tolist()]
    assert latent.average(source).choice_NxC.tolist() == [(chances @ EVERY).round().tolist()]

    keys = jax.random.split(jax.random.key(0), 5000)
    drawn = np.asarray(latent.vary(source, plan, keys, jnp.ones(5000)).choice_NxC)
    chances[[0, 9]] = 0, chances[0] + chances[9]  # no words at all becomes one, the first
    np.testing.assert_allclose((drawn[:, None] == EVERY).all(-1).mean(0), chances, atol=0.02)


def test_the_score_converges_to_the_sum_over_all_fertilities(model):
    @jax.jit
    def both(variables):
        model = MODEL.bind(variables)
        decoder, source = model.decoder, model.encode(BATCH.source_BxS)
        fitting = EVERY[EVERY.sum(1) == 4]
        states = decoder.states(decoder.latent.copied(model.shared, source, fitting, 5), source)
        joint = decoder.head.score(model.shared, states, BATCH.target_BxT.repeat(len(fitting), 0))
        joint += decoder.latent.log_prob(source, fitting[None])[0]
        return jax.nn.logsumexp(joint), decoder.score(model.shared, source, BATCH[1], 4000)[0]

    np.testing.assert_allclose(*both(model.variables), atol=0.05)


def test_no_slot_attends_to_itself_or_to_padding_unless_it_is_alone():
    weights = jax.tree.map(lambda w: w[0], BLOCK.weights(jax.random.key(0), 1, None))
    x = np.random.default_rng(0).normal(size=(3, 4, 8)).astype("f")
    visible = BLOCK.without_diagonal(
        np.array([[1, 1, 1, 0], [1, 1, 1, 0], [1, 0, 0, 0]], bool)[:, None]
    )
    queries, own = BLOCK.project(weights, x)
    by_content = np.asarray(jax.nn.softmax(BLOCK.logits(queries, own.keys_NxHxTxE, visible)))
    by_position = np.asarray(BLOCK.by_position(weights, visible))
    for attention in (by_content, by_position):
        np.testing.assert_allclose(attention.sum(-1), 1, rtol=1e-5)
        assert not attention[..., 3].any() and not attention[:2].diagonal(0, 2, 3).any()
        assert (attention[2, :, 0, 0] == 1).all()
    assert np.array_equal(*by_position[:2]) and not np.allclose(*by_content[:2])


def test_the_surrogates_expected_gradient_is_the_true_one_whatever_the_baseline():
    """Two sentences, each with two tokens of three classes: all 81 draws are enumerated."""
    rng = np.random.default_rng(0)
    logits, costs = rng.normal(size=(2, 2, 3)), rng.normal(size=(2, 9))
    draws = np.array([*itertools.product(range(9), repeat=2)])

    def log_probs(logits):
        each = jax.nn.log_softmax(logits)
        return (each[:, 0, :, None] + each[:, 1, None]).reshape(2, 9)

    def surrogate(logits, baseline):
        drawn = log_probs(logits)[[0, 1], draws]
        losses = jax.vmap(reinforce, (0, 0, None))(
            drawn, baseline - costs[[0, 1], draws], np.ones(2, bool)
        )
        return jax.lax.stop_gradient(jnp.exp(drawn.sum(1))) @ losses

    exact = jax.grad(lambda logits: (jnp.exp(log_probs(logits)) * costs).sum())(logits)
    for baseline in ([0, 0], [3, -1]):
        np.testing.assert_allclose(
            jax.grad(surrogate)(logits, np.array(baseline)), exact, atol=1e-5
        )


def test_the_teachers_surprise_is_a_cross_entropy_that_reaches_only_the_student():
    student, teacher = np.log([[[0.5, 0.5], [0.9, 0.1]]]), np.log([[[0.25, 0.75], [0.5, 0.5]]])
    cost, gradients = jax.value_and_grad(
        lambda logits: expected_surprise(*logits, np.array([[True, False]]))[0]
    )((student, teacher))
    assert float(cost) == pytest.approx(-np.log(0.25 * 0.75) / 2)
    assert gradients[0][0, 0].all() and not gradients[1].any()


def test_fine_tuning_ignores_padding_and_moves_fertilities_towards_the_cheaper_draw(model, shaken):
    teacher = MODEL.clone(decoder=LeftToRight(Stack(Block(8, 8, 2), 1), Softmax()))
    teacher = teacher.bind(
        {"params": jax.tree.map(jnp.float32, shaken(complete(teacher, {}, BATCH, 1)))}
    )

    @jax.jit
    def terms(batch, seed):
        student = MODEL.bind(model.variables, rngs={"noise": jax.random.key(seed)})
        return TeacherApproval()(student, teacher, batch, 1.0)

    padded = Batch(*(np.pad(a, [(0, 2), (0, 3), (0, 0)][: a.ndim]) for a in BATCH[:3]))
    np.testing.assert_allclose(
        *(jax.tree.leaves(terms(b, 0)) for b in (BATCH, padded)), rtol=1e-4, atol=1e-6
    )

    # This teacher is surprised by every token, so a longer draw than the average costs more. The
    # term is -advantage * log p, which is then negative.
    source, latent = model.encode(BATCH.source_BxS), model.decoder.latent
    average, signs = latent.average(source), []
    for seed in range(12):
        key = MODEL.bind(model.variables, rngs={"noise": jax.random.key(seed)}).make_rng("noise")
        longer = (
            latent.vary(source, average, source.keys(key), jnp.ones(1)).length_BxK
            - average.length_BxK
        ).item()
        if abs(longer) > 1:
            signs.append(np.sign(terms(BATCH, seed)["rl"].total) == -np.sign(longer))
    assert signs and all(signs)
