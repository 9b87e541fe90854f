"""Dense products, whose precision is that of their weights. Results are always float32."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

_FEW_ROWS = 32


class Quantized(NamedTuple):
    """A matrix in int8, with a row and a scale for each of its outputs."""

    values_FxD: Any
    scale_F: Any


def quantized(rows_FxD: Any) -> Quantized:
    """Each row by itself, so that no sentence's rounding depends on another's."""
    xp = rows_FxD.__array_namespace__()
    scale_F = xp.maximum(xp.max(abs(rows_FxD), axis=-1), 1e-12) * (1 / 127)
    # Adding 1.5 · 2²³ rounds, and leaves the integer in the low bits. A conversion is slower.
    shifted_FxD = rows_FxD * (1 / scale_F)[..., None] + 1.5 * 2**23
    return Quantized(shifted_FxD.astype(np.float32).view(np.int32).astype(np.int8), scale_F)


def dense(x: jax.Array, kernel_DxF: jax.Array | Quantized) -> jax.Array:
    return _product(x, kernel_DxF, 0)


def against_rows(x: jax.Array, table_VxD: jax.Array | Quantized) -> jax.Array:
    return _product(x, table_VxD, 1)


def against_own_rows(x_BxLxD: jax.Array, table_VxD: Quantized, ids_BxC: jax.Array) -> jax.Array:
    """[B, L, C]: each sentence against the rows of the table that it names."""
    values_BxLxD, scale_BxL = quantized(x_BxLxD)
    rows_BxCxD, scale_BxC = (a.at[ids_BxC].get(mode="promise_in_bounds") for a in table_VxD)
    product = jax.vmap(_in_int8)(values_BxLxD, rows_BxCxD)
    return product * scale_BxL[..., None] * scale_BxC[:, None]


def _product(x: jax.Array, weight: jax.Array | Quantized, axis: int) -> jax.Array:
    x_NxD = x.reshape(-1, x.shape[-1])
    if isinstance(weight, Quantized):
        values_NxD, scale_N = quantized(x_NxD)
        product = _in_int8(values_NxD, weight.values_FxD)
        product = product * scale_N[:, None] * weight.scale_F
    elif weight.dtype == jnp.bfloat16:
        product = _in_bfloat16(x_NxD, weight, axis)
    elif axis == 1 and 1 < len(x_NxD) <= _FEW_ROWS:
        # A CPU repacks the right operand in every call, which for few rows outweighs the product.
        product = jax.lax.optimization_barrier(_dot(weight, x_NxD, 1)).T
    else:
        product = _dot(x_NxD, weight, axis)
    return product.reshape(*x.shape[:-1], -1)


def _dot(a: jax.Array, b: jax.Array, b_axis: int, a_axis: int = 1, result: Any = None) -> jax.Array:
    # The axes are named since, given a transposed operand, the CPU compiler multiplies in float32.
    return jax.lax.dot_general(a, b, (((a_axis,), (b_axis,)), ((), ())), None, result)


def _in_int8(x_NxD: jax.Array, rows_FxD: jax.Array) -> jax.Array:
    if len(x_NxD) > 1:
        return _dot(x_NxD, rows_FxD, 1, 1, jnp.int32)
    # For a lone row the CPU compiler can choose a scalar loop, which is twenty times slower.
    return _in_int8(jax.lax.optimization_barrier(jnp.pad(x_NxD, [(0, 1), (0, 0)])), rows_FxD)[:1]


# Autodiff would leave the float32 cotangent as it is, and so run two of three products in float32.
@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _in_bfloat16(x: jax.Array, weight: jax.Array, axis: int) -> jax.Array:
    return _forward(x, weight, axis)[0]


def _forward(x: jax.Array, weight: jax.Array, axis: int) -> tuple[jax.Array, Any]:
    x = x.astype(weight.dtype)
    return _dot(x, weight, axis, 1, jnp.float32), (x, weight)


def _backward(axis: int, saved: Any, g: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, weight = saved
    g = g.astype(weight.dtype)
    left, right = (g, x) if axis else (x, g)
    to_weight = _dot(left, right, 0, 0, jnp.float32).astype(weight.dtype)
    return _dot(g, weight, 1 - axis, 1, jnp.float32), to_weight


_in_bfloat16.defvjp(_forward, _backward)
