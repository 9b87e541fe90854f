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


def optimizer(weight_decay: float) -> optax.GradientTransformation:
    """Updates at a learning rate of 1, which the step then scales."""
    stacked = optax.contrib.MuonDimensionNumbers(reduction_axis=1, output_axis=2)
    muon = optax.contrib.muon(
        learning_rate=1.0,
        # This preconditioner saves one of the usual five Newton-Schulz steps.
        preconditioning="aol",
        ns_steps=4,
        weight_decay=weight_decay,
        adam_b2=0.98,
        adam_weight_decay=weight_decay / 2,
        muon_weight_dimension_numbers=lambda packs: jax.tree.map(
            lambda pack: stacked if pack.ndim == 3 else None, packs
        ),
        consistent_rms=0.2,
    )
    inner = optax.chain(optax.clip_by_global_norm(1.0), muon)

    def update(
        gradients: Params, state: optax.OptState, params: Params
    ) -> tuple[Params, optax.OptState]:
        packs, unpack = _packed(gradients)
        updates, state = inner.update(packs, state, _packed(params)[0])
        return unpack(updates), state

    return optax.GradientTransformation(lambda params: inner.init(_packed(params)[0]), update)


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
