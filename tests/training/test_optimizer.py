import jax
import numpy as np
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
    params, made = jax.tree.map(np.zeros_like, gradients), optimizer(0.1)
    updates, _ = jax.device_get(jax.jit(made.update)(gradients, made.init(params), params))

    for name in "abc":
        u, _, v = np.linalg.svd(gradients["blocks"][name], full_matrices=False)
        for got, want in zip(updates["blocks"][name], -u @ v, strict=True):
            assert np.vdot(got, want) / np.linalg.norm(got) / np.linalg.norm(want) > 0.95
            assert 0.12 < got.std() < 0.25
    steps = -updates["embedding"] * np.sign(gradients["embedding"])
    assert steps.min() > 0 and steps.max() == pytest.approx(steps.min(), rel=0.01)
