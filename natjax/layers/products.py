"""Dense products, whose precision is that of their weights. Results are always float32."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from natjax.structs import Params


def dense(x: jax.Array, kernel_DxF: jax.Array) -> jax.Array:
    return _product(x, kernel_DxF, 0)


def against_rows(x: jax.Array, table_VxD: jax.Array) -> jax.Array:
    return _product(x, table_VxD, 1)


def _product(x: jax.Array, weight: jax.Array, axis: int) -> jax.Array:
    x_NxD = x.reshape(-1, x.shape[-1])
    multiply = _in_bfloat16 if weight.dtype == jnp.bfloat16 else _dot
    return multiply(x_NxD, weight, axis).reshape(*x.shape[:-1], -1)


def _dot(a: jax.Array, b: jax.Array, b_axis: int, a_axis: int = 1, result: Any = None) -> jax.Array:
    # The axes are named since, given a transposed operand, the CPU compiler multiplies in float32.
    return jax.lax.dot_general(a, b, (((a_axis,), (b_axis,)), ((), ())), None, result)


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


def is_block_matrix(path: tuple[Any, ...], leaf: jax.Array) -> bool:
    """Whether a weight is one of the Transformer blocks' matrices, stacked over layers."""
    return leaf.ndim == 3 and any(entry.key == "blocks" for entry in path)


def in_precision(params: Params, precision: str) -> Params:
    """The weights as products use them. Norms, look-ups and the flow itself stay in float32."""
    if precision == "float32":
        return params
    lowered = jax.tree.map_with_path(
        lambda path, leaf: leaf.astype(precision) if is_block_matrix(path, leaf) else leaf, params
    )
    return lowered | {"output": params["embedding"].astype(precision)}
