import jax
import numpy as np
import optax
import pytest

from natjax.training.optimizer import optimizer

pytestmark = pytest.mark.device


def test_block_matrices_are_orthogonalised_and_the_rest_gets_adams_sign_step():
    rng = np.random.default_rng(0)
    shapes = {"a": (2, 8, 32), "b": (3, 32, 8), "c": (1, 8, 32), "norm": (2, 8)}
    gradients = {
        "blocks": {name: rng.normal(size=shape).astype("f") for name, shape in shapes.items()},
        "embedding": rng.normal(size=(5, 8)).astype("f"),
    }
    params, made = jax.tree.map(np.zeros_like, gradients), optimizer(0.1, "float32")
    updates, _ = jax.device_get(jax.jit(made.update)(gradients, made.init(params), params))

    for name in "abc":
        u, _, v = np.linalg.svd(gradients["blocks"][name], full_matrices=False)
        for got, want in zip(updates["blocks"][name], -u @ v, strict=True):
            assert np.vdot(got, want) / np.linalg.norm(got) / np.linalg.norm(want) > 0.95
            assert 0.12 < got.std() < 0.25
    steps = -updates["embedding"] * np.sign(gradients["embedding"])
    assert steps.min() > 0 and steps.max() == pytest.approx(steps.min(), rel=0.01)


def test_a_later_update_follows_nesterovs_sum_of_the_gradients_so_far():
    gradients = 0.01 * np.random.default_rng(0).normal(size=(4, 1, 8, 16)).astype("f")
    made = optimizer(0.0, "float32")

    def last_update(matrices):
        trees = [{"blocks": {"a": matrix}, "norm": np.zeros(4, "f")} for matrix in matrices]
        state = made.init(trees[0])
        for tree in trees:
            updates, state = jax.jit(made.update)(tree, state, tree)
        return updates["blocks"]["a"]

    # Orthogonalising ignores scale, so a first update shows what any one direction gives.
    nesterov = np.tensordot([0.95**4, 0.95**3, 0.95**2, 1 + 0.95], gradients, 1).astype("f")
    np.testing.assert_allclose(last_update(gradients), last_update([nesterov]), atol=1e-4)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.03)])
def test_muon_is_that_of_optax(precision, tolerance):
    rng = np.random.default_rng(0)

    def drawn():
        shapes = {"wide": (2, 16, 48), "tall": (2, 48, 16), "square": (1, 16, 16)}
        return {"blocks": {n: 0.01 * rng.normal(size=s).astype("f") for n, s in shapes.items()}}

    stacked = optax.contrib.MuonDimensionNumbers(1, 2)
    theirs = optax.contrib.muon(
        1.0,
        preconditioning="aol",
        ns_steps=4,
        weight_decay=0.1,
        muon_weight_dimension_numbers=lambda tree: jax.tree.map(lambda _: stacked, tree),
        consistent_rms=0.2,
    )
    params, gradients = drawn(), drawn()
    ours = optimizer(0.1, precision)
    whole = params | {"norm": np.ones(4, "f")}, gradients | {"norm": np.zeros(4, "f")}
    got, _ = jax.jit(ours.update)(whole[1], ours.init(whole[0]), whole[0])
    want, _ = jax.jit(theirs.update)(gradients, theirs.init(params), params)
    for name, matrices in want["blocks"].items():
        assert np.linalg.norm(got["blocks"][name] - matrices) < tolerance * np.linalg.norm(matrices)
