"""Muon (Jordan et al. 2024) on the blocks' matrices, and AdamW on everything else."""

from collections import defaultdict
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax

from natjax.layers.precision import is_block_matrix
from natjax.structs import Params

_DIVISIBLE_BY = 1536
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
_ITERATIONS = 4  # the preconditioner saves one of the usual five
_ADAMS_RMS = 0.2


def optimizer(weight_decay: float, precision: str) -> optax.GradientTransformation:
    """Updates at a learning rate of 1, which the step then scales."""
    muon = optax.chain(
        optax.trace(0.95, nesterov=True),
        optax.stateless_with_tree_map(lambda pack, _: _orthogonalised(pack, precision)),
        optax.add_decayed_weights(weight_decay),
        optax.scale(-1),
    )
    adam = optax.adamw(1.0, b2=0.98, weight_decay=weight_decay / 2, nesterov=True)
    inner = optax.chain(
        optax.clip_by_global_norm(1.0),
        optax.partition(
            {"muon": muon, "adam": adam},
            lambda packs: {name: "adam" if name == "rest" else "muon" for name in packs},
        ),
    )

    def update(
        gradients: Params, state: optax.OptState, params: Params
    ) -> tuple[Params, optax.OptState]:
        packs, unpack = _packed(gradients)
        updates, state = inner.update(packs, state, _packed(params)[0])
        return unpack(updates), state

    return optax.GradientTransformation(lambda params: inner.init(_packed(params)[0]), update)


def _orthogonalised(x: jax.Array, precision: str) -> jax.Array:
    """Each of a pack's matrices with its singular values nearly equal, at Adam's usual RMS.

    Optax's own iteration multiplies in float32 on a CPU, which takes a sixth of a `tiny` step.
    """
    a, b, c = _NEWTON_SCHULZ
    long = 1 if x.shape[1] > x.shape[2] else 2

    def product(left: jax.Array, left_axis: int, right: jax.Array, right_axis: int) -> jax.Array:
        # Nothing is transposed, or the CPU compiler would go back to float32.
        operands = left.astype(precision), right.astype(precision)
        axes = ((left_axis,), (right_axis,)), ((0,), (0,))
        return jax.lax.dot_general(*operands, axes, None, jnp.float32)

    gram = product(x, long, x, long)
    # The almost-orthogonal preconditioner of Boissin et al. 2025, arXiv:2512.04632.
    scale = jax.lax.rsqrt(jnp.maximum(abs(gram).sum(-1), 1e-8))
    x, gram = x * jnp.expand_dims(scale, long), gram * scale[:, None] * scale[..., None]
    for _ in range(_ITERATIONS):
        step = b * gram + c * product(gram, 2, gram, 1)
        x = a * x + (product(x, 2, step, 1) if long == 1 else product(step, 2, x, 1))
        gram = product(x, long, x, long)  # the compiler drops the last one
    return x * _ADAMS_RMS * x.shape[long] ** 0.5


def _packed(tree: Params) -> tuple[Params, Callable[[Params], Params]]:
    """One stack for each shape of block matrix, one vector for all else, and the way back.

    The optimizer is compiled once per array, which is otherwise a third of a step's compile time.
    """
    leaves, structure = jax.tree.flatten_with_path(tree)
    groups: dict[str, dict[int, jax.Array]] = defaultdict(dict)
    for index, (path, leaf) in enumerate(leaves):
        if is_block_matrix(path, leaf):
            groups[f"{leaf.shape[1]}x{leaf.shape[2]}"][index] = leaf
        else:
            groups["rest"][index] = leaf.ravel()

    # Filled up to a size that any usual number of devices can split.
    spare = -sum(len(array) for array in groups["rest"].values()) % _DIVISIBLE_BY
    groups["rest"][len(leaves)] = jnp.zeros(spare, leaves[0][1].dtype)

    def unpack(packs: Params) -> Params:
        pieces: dict[int, jax.Array] = {}
        for name, group in groups.items():
            ends = np.cumsum([len(array) for array in group.values()])
            pieces.update(zip(group, jnp.split(packs[name], ends[:-1]), strict=True))
        shaped = [pieces[index].reshape(leaf.shape) for index, (_, leaf) in enumerate(leaves)]
        return jax.tree.unflatten(structure, shaped)

    return {name: jnp.concatenate([*group.values()]) for name, group in groups.items()}, unpack
