import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import natjax
from natjax.pipeline.runner import Run
from natjax.structs import Batch
from natjax.training.guidance import Hints, Imitate, spread
from natjax.training.step import complete, total

RNG = np.random.default_rng(0)
MASK = np.array([[True] * 4, [True, True, False, False]])


def trace():
    """Of 2 layers, 2 sentences, 3 heads, 4 slots and 5 source tokens."""
    shapes = {"states": (2, 2, 4, 3), "alignment": (2, 2, 3, 4, 5), "actions": (2, 2, 4, 6)}
    return {name: RNG.normal(size=shape).astype("f") for name, shape in shapes.items()}


def mean(term):
    return term.total / max(term.tokens, 1)


def test_the_state_hint_equals_a_loop_and_ignores_scale():
    ours, theirs, penalties = trace(), trace(), []
    for layer, row in itertools.product(range(2), range(2)):
        for pair in itertools.combinations(np.flatnonzero(MASK[row]), 2):
            c, their_c = (
                a @ b / np.linalg.norm(a) / np.linalg.norm(b)
                for a, b in (side["states"][layer, row, pair, :] for side in (ours, theirs))
            )
            penalties.append(-np.log(1 - c) if c >= 0.1 and their_c <= 0.9 else 0)
    ours["states"] *= RNG.uniform(1, 9, (2, 2, 4, 1))
    assert mean(Hints().compare(ours, theirs, MASK)["states"]) == pytest.approx(
        np.mean(penalties), 1e-4
    )


@pytest.mark.parametrize(
    ("their_c", "slots", "expected"), [(0, 2, np.log(2)), (0.95, 2, 0), (0, 1, 0)]
)
def test_the_state_hint_by_hand(their_c, slots, expected):
    ours, theirs = (
        {
            "states": np.array([[[[1, 0], [c, (1 - c * c) ** 0.5]]]]),
            "alignment": np.zeros((1, 1, 1, 2, 1)),
        }
        for c in (0.5, their_c)
    )
    found = Hints().compare(ours, theirs, np.arange(2)[None] < slots)["states"]
    assert mean(found) == pytest.approx(expected, abs=1e-6)


def test_identical_and_zero_states_keep_the_gradient_finite():
    ours, theirs = trace(), trace()
    ours["states"][0], ours["states"][1] = 1, 0
    gradient = jax.grad(lambda ours: total(Hints().compare(ours, theirs, MASK)))(ours)
    assert np.isfinite(gradient["states"]).all()


def test_the_alignment_hints_gradient_is_the_difference_of_the_attentions():
    ours, theirs = trace(), trace()
    assert Hints().compare(ours, ours, MASK)["alignment"].total == pytest.approx(0, abs=1e-6)
    gradient = jax.grad(lambda ours: total(Hints(states=0).compare(ours, theirs, MASK)))(ours)
    difference = jax.nn.softmax(ours["alignment"]) - jax.nn.softmax(theirs["alignment"])
    expected = difference * MASK[:, None, :, None] / (MASK.sum() * 2 * 3)
    np.testing.assert_allclose(gradient["alignment"], expected, atol=1e-6)


def test_the_learner_pays_for_the_demonstrators_likeliest_action():
    ours, theirs = trace(), trace()
    taken = theirs["actions"].argmax(-1)[..., None]
    paid = -np.take_along_axis(np.array(jax.nn.log_softmax(ours["actions"])), taken, -1)[..., 0]
    assert Imitate().compare(ours, theirs, MASK)["actions"].total == pytest.approx(
        (paid * MASK).sum()
    )


def test_the_regularisers_target():
    policy = jnp.array([0.5, 0.3, 0.2])
    np.testing.assert_allclose(jax.nn.softmax(spread(jnp.log(policy), policy)), policy, 1e-5)
    evenly = jax.nn.softmax(spread(jnp.log(policy), jnp.full(3, 1 / 3)))
    np.testing.assert_allclose(evenly, policy**2 / (policy**2).sum(), 1e-5)


@pytest.mark.parametrize("name", ["hints", "imitation"])
def test_the_guide_gets_no_gradient_and_padding_changes_nothing(name):
    run = Run.resolve(name, settings=["size.block.width=8", "size.layers=1"])
    stage = run.experiment.train(run.data)
    models = [each.model.clone(vocabulary=9) for each in (stage, stage.teacher)]
    batch = Batch(np.array([[4, 5, 6, 3]]), np.array([[7, 8, 3]]))
    shapes = [complete.eval_shape(model, {}, batch, 0) for model in models]
    params = jax.tree.map(lambda like: jnp.array(RNG.normal(size=like.shape)), shapes)

    def loss(theirs, batch):
        ours = models[0].bind({"params": params[0]}, rngs={"noise": jax.random.key(0)})
        return total(stage.objective(ours, models[1].bind({"params": theirs}), batch, 0.0))

    value, gradient = jax.jit(jax.value_and_grad(loss))(params[1], batch)
    assert not any(leaf.any() for leaf in jax.tree.leaves(gradient))
    padded = jax.tree.map(lambda ids: np.pad(ids, [(0, 1), (0, 2)]), batch)
    np.testing.assert_allclose(jax.jit(loss)(params[1], padded), value, 1e-4)


def test_a_guide_of_another_depth_is_refused():
    run = Run.resolve("hints", settings=["model.decoder.stack.layers=1"])
    with pytest.raises(natjax.UserError, match="decoder matches"):
        run.experiment.train(run.data)
