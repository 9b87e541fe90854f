"""Where training's arrays lie: on one mesh of every host's devices, along which rows are split."""

from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from natjax import hosts

# Smaller arrays cost more to gather than they take to hold.
_WORTH_SPLITTING = 1024


def mesh() -> jax.sharding.Mesh:
    """A host's devices are adjacent, so its share of a batch is one run of rows."""
    return jax.sharding.Mesh(sorted(jax.devices(), key=lambda d: (d.process_index, d.id)), "rows")


def layout(tree: Any, over: Any, split: bool) -> Any:
    """Each array whole on every device, or `split` along the longest axis that divides evenly."""

    def sharding(array: Any) -> jax.NamedSharding:
        shape = np.shape(array)
        axes = [axis for axis, size in enumerate(shape) if size % over.size == 0]
        if not (split and axes and np.prod(shape) >= _WORTH_SPLITTING):
            return jax.NamedSharding(over, jax.P())
        return jax.NamedSharding(over, jax.P(*[None] * max(axes, key=shape.__getitem__), "rows"))

    return jax.tree.map(sharding, tree)


def place(tree: Any, split: bool = False) -> Any:
    """Put arrays that every host holds on the mesh."""

    def put(array: np.ndarray, sharding: jax.NamedSharding) -> jax.Array:
        return jax.make_array_from_callback(array.shape, sharding, lambda at: np.array(array[at]))

    return jax.tree.map(put, tree, layout(tree, mesh(), split))


def place_rows(tree: Any) -> Any:
    """Make one batch of every host's own rows."""
    return jax.make_array_from_process_local_data(jax.NamedSharding(mesh(), jax.P("rows")), tree)


def fetch(tree: Any) -> Any:
    """A whole copy in every host's memory."""

    def whole(array: jax.Array) -> np.ndarray:
        is_here = array.is_fully_addressable or array.is_fully_replicated
        return np.array(array if is_here else multihost_utils.process_allgather(array, tiled=True))

    return jax.tree.map(whole, tree)


def from_first(tree: Any) -> Any:
    """The first host's arrays on every host. The others pass any arrays of the same shapes."""
    if hosts.count() == 1:
        return tree
    return jax.tree.map(lambda array: np.asarray(multihost_utils.broadcast_one_to_all(array)), tree)
