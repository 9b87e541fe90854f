"""A model's weights as its products use them. Norms and look-ups stay in float32."""

from typing import Any

import jax
import numpy as np

from natjax.layers.products import quantized
from natjax.structs import Params


def is_block_matrix(path: tuple[Any, ...], leaf: jax.Array) -> bool:
    """Whether a weight is one of the Transformer blocks' matrices, stacked over layers."""
    return leaf.ndim == 3 and any(entry.key == "blocks" for entry in path)


def in_precision(params: Params, precision: str) -> Params:
    if precision == "float32":
        return params
    lowered = jax.tree.map_with_path(
        lambda path, leaf: leaf.astype(precision) if is_block_matrix(path, leaf) else leaf, params
    )
    return lowered | {"output": params["embedding"].astype(precision)}


def for_decoding(params: Params, precision: str) -> Params:
    """Each stack's layers apart, since slicing a stack would copy its weights in every call.

    int8 is for the stacks and the output layer. A flow's blocks then stay in float32.
    """
    params, is_int8 = jax.device_get(params), precision == "int8"

    def is_stack(node: Any) -> bool:
        return isinstance(node, dict) and node.keys() == {"blocks", "norm"}

    def own(weight: np.ndarray) -> Any:
        return quantized(weight.T) if is_int8 and weight.ndim == 2 else weight

    def apart(node: Any) -> Any:
        if not is_stack(node):
            return node
        blocks = node["blocks"]
        layers = zip(*blocks.values(), strict=True)
        named = (dict(zip(blocks, map(own, layer), strict=True)) for layer in layers)
        return {"layers": tuple(named), "norm": node["norm"]}

    if is_int8:
        params = params | {"output": quantized(params["embedding"])}
    else:
        params = in_precision(params, precision)
    return jax.tree.map(apart, params, is_leaf=is_stack)
