"""Dense products, whose precision is that of their weights. Results are always float32."""

from typing import Any

import jax
import jax.numpy as jnp

from natjax.structs import Params


def dense(x: jax.Array, kernel: jax.Array) -> jax.Array:
    x_NxD = x.reshape(-1, x.shape[-1])
    product = _bfloat16_product(x_NxD, kernel) if kernel.dtype == jnp.bfloat16 else x_NxD @ kernel
    return product.reshape(*x.shape[:-1], -1)


def _dot(a: jax.Array, b: jax.Array) -> jax.Array:
    low = jnp.bfloat16
    return jnp.dot(a.astype(low), b.astype(low), preferred_element_type=jnp.float32)


# Autodiff would leave the float32 cotangent as it is, and so run two of three products in float32.
_bfloat16_product = jax.custom_vjp(_dot)
_bfloat16_product.defvjp(
    lambda x, kernel: (_dot(x, kernel), (x.astype(kernel.dtype), kernel)),
    lambda saved, g: (_dot(g, saved[1].T), _dot(saved[0].T, g).astype(saved[1].dtype)),
)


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
