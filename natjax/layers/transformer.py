"""A stack of Transformer layers, run over a whole sequence or from left to right.

Weights are stacked over layers, so training traces one layer and passes few arrays.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from natjax.errors import MISFIT, require, require_positive
from natjax.layers.block import Block, KeysValues, Trace, dropout, rms_norm
from natjax.layers.products import dense
from natjax.spec import part
from natjax.structs import Params, Shared, Source


class Cache(NamedTuple):
    """A sentence's beams write side by side, so that reordering them moves no keys or values."""

    layers: Shared  # each one's `KeysValues`, with a row for each sentence
    writer_NxL: jax.Array  # the beam that wrote each position of a row's past


Extend = Callable[[Cache, jax.Array, jax.Array], tuple[jax.Array, Cache]]


# So that Python runs the code of one layer and not of each.
_jitted = jax.jit(lambda block, *arguments: block(*arguments), static_argnums=0)


@part
class Stack(nn.Module):
    """Blocks and a closing norm. Dropout is on exactly when a `dropout` key is given."""

    block: Block
    layers: int

    def __post_init__(self) -> None:
        require_positive(self, "layers")
        super().__post_init__()

    @nn.compact
    def _weights(self, source: Source | None) -> tuple[Any, jax.Array]:
        """The blocks' weights, stacked or as `for_decoding` sets them apart; and the gain."""
        blocks: Any = self.get_variable("params", "layers")
        if blocks:
            require(len(blocks) == self.layers, MISFIT)
        else:
            source_width = None if source is None else source.memory_BxSxD.shape[-1]
            blocks = self.param("blocks", self.block.weights, self.layers, source_width)
        return blocks, self.param("norm", nn.initializers.ones, self.block.width)

    def __call__(
        self, x_NxTxD: jax.Array, visible_NxTxT: jax.Array, source: Source | None = None
    ) -> jax.Array:
        """`visible[n, t, s]` lets position t see s; its first two axes may have size 1."""
        if not self.has_variable("params", "layers"):
            return self.traced(x_NxTxD, visible_NxTxT, source)[0]
        layers, gain = self._weights(source)
        for w in layers:
            x_NxTxD = _jitted(self.block, w, x_NxTxD, visible_NxTxT, source)
        return rms_norm(x_NxTxD, gain)

    def traced(
        self, x_NxTxD: jax.Array, visible_NxTxT: jax.Array, source: Source | None = None
    ) -> tuple[jax.Array, Trace]:
        """The states, and each layer's trace. The compiler drops whatever of it goes unread."""
        (blocks, gain), keys = self._weights(source), None
        if self.has_rng("dropout"):
            keys = jax.random.split(self.make_rng("dropout"), self.layers + 1)
            x_NxTxD, keys = dropout(x_NxTxD, self.block.dropout, keys[0]), keys[1:]

        def layer(x: jax.Array, own: tuple[Params, jax.Array | None]) -> tuple[jax.Array, Trace]:
            return self.block.traced(own[0], x, visible_NxTxT, source, own[1])

        # Unrolled, a layer is still traced once, and its activations are not copied into a stack.
        # But only a real loop stops the CPU compiler from recomputing all layers at once.
        unroll = not self.block.rematerialize
        x_NxTxD, trace = jax.lax.scan(layer, x_NxTxD, (blocks, keys), unroll=unroll)
        return rms_norm(x_NxTxD, gain), trace

    def _unstacked(self, source: Source) -> tuple[list[Params], list[KeysValues], jax.Array]:
        layers, gain = self._weights(source)
        if not isinstance(layers, tuple):
            layers = [{name: w[i] for name, w in layers.items()} for i in range(self.layers)]
        return layers, [self.block.memory(w, source) for w in layers], gain

    def reader(self, source: Source) -> Callable[[jax.Array, jax.Array], jax.Array]:
        """`__call__` without dropout, as a pure function for a loop. It reads the source once."""
        block, (layers, memories, gain) = self.block, self._unstacked(source)

        def run(x: jax.Array, visible_NxTxT: jax.Array) -> jax.Array:
            for w, memory in zip(layers, memories, strict=True):
                x = block.mix(w, block.enter(w, x)[0], visible_NxTxT, None)
                x = block.finish(w, x, memory, source)
            return rms_norm(x, gain)

        return run

    def start(self, source: Source, rows: int, length: int) -> tuple[Cache, Extend]:
        """An empty key/value cache for causal decoding, and the function that extends it.

        `extend(cache, inputs_NxTxD, position_N)` runs T new tokens, the first of them at each
        row's own position. All that is fixed for a sentence is computed here, once.
        """
        block, (layers, memories, gain) = self.block, self._unstacked(source)

        sentences = len(source.ids_BxS)
        beams, row_Nx1 = rows // sentences, jnp.arange(rows)[:, None]

        def extend(cache: Cache, x: jax.Array, position_N: jax.Array) -> tuple[jax.Array, Cache]:
            position_NxT = position_N[:, None] + jnp.arange(x.shape[1])
            writer_NxL = cache.writer_NxL.at[row_Nx1, position_NxT].set(row_Nx1 % beams)
            is_past_NxTxL = jnp.arange(length) <= position_NxT[..., None]
            is_own_NxLxK = writer_NxL[..., None] == jnp.arange(beams)
            visible = is_past_NxTxL[..., None] & is_own_NxLxK[:, None]
            visible = visible.reshape(sentences, -1, length * beams)
            slots = row_Nx1 // beams, slice(None), position_NxT * beams + row_Nx1 % beams
            extended = []
            for w, memory, past in zip(layers, memories, cache.layers.arrays, strict=True):
                queries, new = block.project(w, x := block.enter(w, x)[0])
                own = jax.tree.map(lambda a, b: a.at[slots].set(b.swapaxes(1, 2)), past, new)
                attended = block.attend(queries.reshape(sentences, -1, block.width), own, visible)
                x = block.finish(
                    w, x + dense(attended, w["self_out"]).reshape(x.shape), memory, source
                )
                extended.append(own)
            return rms_norm(x, gain), Cache(Shared(tuple(extended)), writer_NxL)

        shape = sentences, block.heads, length * beams, block.width // block.heads
        empty = KeysValues(*[jnp.zeros(shape, gain.dtype)] * 2)
        return Cache(Shared((empty,) * self.layers), jnp.zeros((rows, length), int)), extend


def with_depth(weights: Params, layers: int) -> Params:
    """A stack's weights for another number of layers.

    A shallower stack takes layers evenly, the top one among them. A deeper one repeats some, and
    the repeats write nothing at first, so it starts as the same function.
    """
    depth = len(next(iter(weights["blocks"].values())))
    taken = (np.arange(1, layers + 1) * depth - 1) // layers
    is_first = np.diff(taken, prepend=-1)[:, None, None] > 0
    blocks = {
        name: w[taken] * is_first if name.endswith("_out") else w[taken]
        for name, w in weights["blocks"].items()
    }
    return weights | {"blocks": blocks}
