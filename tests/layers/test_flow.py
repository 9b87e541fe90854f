"""Exact checks in float64, on 8 real positions padded to 12, with 8 channels in 2 heads."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from natjax.layers import flow
from natjax.layers.block import Block
from natjax.structs import Canvas, Source

pytestmark = pytest.mark.usefixtures("float64")

REAL, T, Z = 8, 12, 8
RNG = np.random.default_rng(0)
MASK = (np.arange(T) < REAL)[None]
U = RNG.normal(size=(1, T, Z))
CANVAS = Canvas(RNG.normal(size=(1, T, 8)), MASK)
SOURCE = Source(np.array([[5, 6, 3, 0]]), RNG.normal(size=(1, 4, 8)))
PRIOR = flow.Prior(Block(8, 8, 2), steps=(6, 2, 1), head_size=4)
MIXER = RNG.normal(size=(T * Z, T * 2 * Z)) * 0.2


def true_logdet(function):
    jacobian = jax.jit(jax.jacfwd(lambda u: function(u)[0][0, :REAL]))(U)[..., 0, :REAL, :]
    return np.linalg.slogdet(jacobian.reshape(REAL * Z, REAL * Z))[1]


def coupling(step, network=lambda kept: jnp.tanh(kept.ravel() @ MIXER).reshape(1, T, 2 * Z)):
    changed = flow.changed_half(step, T, Z)
    return lambda u, inverse=False: flow.coupling(u, MASK, changed, network, inverse)


def actnorm(u, inverse=False):
    return flow.actnorm(u, MASK, MIXER[0, :Z], MIXER[1, :Z], inverse)


@pytest.fixture(scope="module")
def fresh():
    with jax.enable_x64():
        init = jax.jit(lambda key: PRIOR.init(key, 3 * U + 1, CANVAS, SOURCE, method="to_noise"))
        return jax.tree.map(np.float64, init(jax.random.key(0)))


@pytest.fixture(scope="module")
def whole(fresh, shaken):
    variables = shaken(fresh, 0.1)

    @jax.jit(static_argnames="inverse")
    def apply(u, inverse=False, canvas=CANVAS):
        return PRIOR.apply(
            variables, u, canvas, SOURCE, method="from_noise" if inverse else "to_noise"
        )

    return apply


@pytest.fixture(params=["actnorm", *range(6), "whole"])
def layer(request):
    if request.param == "whole":
        return request.getfixturevalue("whole")
    return actnorm if request.param == "actnorm" else coupling(request.param)


def test_logdet_is_that_of_the_jacobian(layer):
    assert layer(U)[1][0] == pytest.approx(true_logdet(layer), abs=1e-8)


def test_inverse_undoes_forward_and_the_logdets_cancel(layer):
    there, logdet = layer(U)
    back, inverse_logdet = layer(there, inverse=True)
    np.testing.assert_allclose(back, U * MASK[..., None], atol=1e-8)
    np.testing.assert_allclose(logdet, -inverse_logdet, atol=1e-8)


def test_noise_in_the_padding_changes_nothing(layer):
    noisy = np.where(MASK[..., None], U, 50.0)
    for clean, dirty in zip(layer(U), layer(noisy), strict=True):
        np.testing.assert_allclose(clean, dirty, atol=1e-8)


def test_less_padding_changes_nothing(whole):
    noise, logdet = whole(U)
    tight = whole(U[:, :REAL], canvas=Canvas(*(array[:, :REAL] for array in CANVAS[:2])))
    np.testing.assert_allclose(tight[0], noise[:, :REAL], atol=1e-8)
    np.testing.assert_allclose(tight[1], logdet, atol=1e-8)


def test_a_samples_density_is_the_same_in_both_directions(whole, fresh, shaken):
    z, logdet = whole(U, inverse=True)
    sampled = jax.scipy.stats.norm.logpdf(U[0, :REAL]).sum() - logdet
    density = PRIOR.apply(shaken(fresh, 0.1), z, CANVAS, SOURCE, method="log_density")
    np.testing.assert_allclose(density, sampled, rtol=1e-8)


def test_the_three_splits():
    t, z = np.indices((T, Z))
    for pair, second_half in enumerate([z >= Z // 2, z % 2 == 1, t % 2 == 1]):
        np.testing.assert_array_equal(flow.changed_half(2 * pair, T, Z), second_half)
        np.testing.assert_array_equal(flow.changed_half(2 * pair + 1, T, Z), ~second_half)


@pytest.mark.parametrize("step", range(6))
def test_a_fresh_coupling_scales_its_half_by_sigmoid_2(step):
    out, logdet = coupling(step, lambda kept: jnp.zeros((1, T, 2 * Z)))(U)
    expected = U * np.where(flow.changed_half(step, T, Z), 0.880797, 1) * MASK[..., None]
    np.testing.assert_allclose(out, expected, rtol=1e-6)
    assert logdet[0] == pytest.approx(-0.126928 * REAL * Z / 2, rel=1e-6)


def test_a_fresh_flow_has_the_logdet_of_its_actnorms_and_couplings_alone(fresh):
    expected = 0.0
    for index, steps in enumerate(PRIOR.steps):
        log_scales = fresh["params"][f"levels_{index}"]["actnorm"]["log_scale"]
        expected += REAL / 2**index * (log_scales.sum() - 0.12692801 * steps * Z / 2)
    logdet = PRIOR.apply(fresh, U, CANVAS, SOURCE, method="to_noise")[1]
    assert logdet[0] == pytest.approx(expected, abs=1e-4)


def test_actnorm_starts_by_whitening_the_real_positions(fresh):
    first = jax.tree.map(lambda w: w[0], fresh["params"]["levels_0"]["actnorm"])
    out = flow.actnorm(3 * U + 1, MASK, first["log_scale"], first["bias"], False)[0][0, :REAL]
    np.testing.assert_allclose(out.mean(0), 0, atol=1e-5)
    np.testing.assert_allclose(out.var(0), 1, atol=1e-5)


@pytest.mark.parametrize("column_major", [False, True])
def test_multi_head_linear_is_a_kronecker_product(column_major):
    w, identity = MIXER[:4, :4], np.eye(2)
    matrix = np.kron(w, identity) if column_major else np.kron(identity, w)
    np.testing.assert_allclose(flow.multi_head_linear(U, w, column_major), U @ matrix, atol=1e-12)
