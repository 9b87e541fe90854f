import jax
import jax.numpy as jnp
import numpy as np
import pytest

from natjax.layers.products import against_rows, dense, quantized
from natjax.structs import highest

pytestmark = pytest.mark.device
RNG = np.random.default_rng(0)
X, TABLE = (RNG.normal(size=shape).astype("f") for shape in [(5, 64), (7, 64)])


@pytest.mark.parametrize("rows", [1, 5])
def test_int8_is_within_its_rounding_and_a_loud_row_spoils_no_other(rows):
    x = X[:rows] * np.float32([1, 1e4, 1e-4, 0, 1])[:rows, None]
    error = abs(against_rows(jnp.array(x), quantized(TABLE)) - x @ TABLE.T)
    assert (error <= 0.03 * np.linalg.norm(x, axis=1, keepdims=True)).all()


@pytest.mark.parametrize("rows", [1, 7, 40])
def test_float32_is_the_plain_product_for_any_number_of_rows(rows):
    x = np.resize(X, (rows, 64))
    np.testing.assert_allclose(against_rows(jnp.array(x), TABLE), x @ TABLE.T, atol=1e-4)


@pytest.mark.parametrize(("product", "weight"), [(dense, TABLE.T), (against_rows, TABLE)])
def test_bfloat16_gradients_match_the_formula(product, weight):
    g = RNG.normal(size=(5, 7)).astype("f")
    to_x, to_weight = jax.vjp(product, jnp.array(X), jnp.array(weight, jnp.bfloat16))[1](g)
    np.testing.assert_allclose(to_x, g @ TABLE, atol=0.1)
    wanted = X.T @ g if product is dense else g.T @ X
    np.testing.assert_allclose(to_weight.astype("f"), wanted, atol=0.1)


@pytest.mark.parametrize(("columns", "count"), [(6000, 1), (6000, 8), (1009, 3), (12, 4)])
def test_highest_is_a_sorts_head(columns, count):
    scores = RNG.normal(size=(2, 3, columns)).astype("f")
    scores[0, 0, 3:7] += 9  # several winners in one run
    values, places = highest(jnp.array(scores), count)
    assert (places == np.argsort(-scores)[..., :count]).all()
    assert (values == -np.sort(-scores)[..., :count]).all()
