"""The weights that a model starts with from another's."""

import jax

from natjax import spec
from natjax.layers.transformer import Stack, with_depth
from natjax.models.model import Model
from natjax.structs import Params


def inherited(model: Model, theirs: Params, with_decoder: bool, seed: int) -> Params:
    """Their embedding and encoder, and perhaps their decoder's layers."""
    params = {"embedding": theirs["embedding"]}
    for side in ["encoder", "decoder"] if with_decoder else ["encoder"]:
        ours = getattr(model, side)
        params[side] = {
            name: _started(stack, theirs[side]["stack"], seed)
            for name, stack in spec.children(ours).items()
            if isinstance(stack, Stack) and stack.block == ours.stack.block
        }
    return params


def _started(stack: Stack, theirs: Params, seed: int) -> Params:
    """Their layers at this stack's depth, and fresh weights for what their block lacks."""
    weights = with_depth(theirs, stack.layers)
    if stack.block.shapes(None).keys() - weights["blocks"].keys():
        fresh = stack.block.weights(jax.random.key(seed), stack.layers, None)
        weights["blocks"] = fresh | weights["blocks"]
    return weights
