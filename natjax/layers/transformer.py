"""The Transformer stack (Vaswani et al. 2017, arXiv:1706.03762).

Pre-norm with RMS normalisation, ReLU and no biases, all of which CTranslate2's format can hold.
Weights are stacked over layers, so a stack traces one layer and passes few arrays.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from natjax.errors import MISFIT, require, require_fraction, require_positive
from natjax.layers.products import dense
from natjax.spec import operational, part
from natjax.structs import IMPOSSIBLE, Params, Shared, Source

NORM_EPSILON = 1e-6


class KeysValues(NamedTuple):
    keys_NxHxTxE: jax.Array
    values_NxHxTxE: jax.Array


class Cache(NamedTuple):
    """A sentence's beams write side by side, so that reordering them moves no keys or values."""

    layers: Shared  # each one's `KeysValues`, with a row for each sentence
    writer_NxL: jax.Array  # the beam that wrote each position of a row's past


Extend = Callable[[Cache, jax.Array, jax.Array], tuple[jax.Array, Cache]]


def rms_norm(x: jax.Array, gain: jax.Array | float) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + NORM_EPSILON) * gain


def dropout(x: jax.Array, rate: float, key: jax.Array | None) -> jax.Array:
    """Dropout on a random byte per entry, since drawing a whole word each slows a CPU step."""
    if key is None or rate == 0:
        return x
    words = jax.random.bits(key, (*x.shape[:-1], x.shape[-1] // 4), jnp.uint32)
    threshold = min(round(rate * 256), 255)
    keep = jax.lax.bitcast_convert_type(words, jnp.uint8).reshape(x.shape) >= threshold
    return jnp.where(keep, x * (256 / (256 - threshold)), 0)


@part
@dataclass(frozen=True)
class Block:
    """One layer: self-attention, attention to the source if there is one, and feed-forward."""

    width: int
    feed_forward: int
    heads: int
    dropout: float = 0.0
    rematerialize: bool = operational(False)  # the training step sets it, from `Memory`

    def __post_init__(self) -> None:
        require_positive(self, "width", "feed_forward", "heads")
        require_fraction(self, "dropout")
        require(
            self.width % self.heads == 0 and self.width % 4 == 0,
            f"Block.width must be a multiple of 4 and of heads ({self.heads}), not {self.width}.",
        )

    def shapes(self, source_width: int | None) -> dict[str, tuple[int, ...]]:
        """One layer's matrices and norm gains."""
        d, f = self.width, self.feed_forward
        own = {"self_qkv": (d, 3 * d), "self_out": (d, d), "ffn_in": (d, f), "ffn_out": (f, d)}
        shapes: dict[str, tuple[int, ...]] = {**own, "self_norm": (d,), "ffn_norm": (d,)}
        if source_width:
            cross = {"cross_q": (d, d), "cross_kv": (source_width, 2 * d), "cross_out": (d, d)}
            shapes |= {**cross, "cross_norm": (d,)}
        return shapes

    def weights(self, key: jax.Array, layers: int, source_width: int | None) -> Params:
        """Fresh weights for `layers` blocks. Those that write to the residual start small."""
        shapes = self.shapes(source_width)
        matrices = {name: shape for name, shape in shapes.items() if len(shape) == 2}
        # One draw for all matrices: each separate one would be compiled anew.
        noise = jax.random.normal(key, (layers, sum(m * n for m, n in matrices.values())))
        weights = {name: jnp.ones((layers, self.width)) for name in shapes if name not in matrices}
        for name, (m, n) in matrices.items():
            scale = m**-0.5 * (0.3 if name.endswith("_out") else 1)
            weights[name], noise = scale * noise[:, : m * n].reshape(-1, m, n), noise[:, m * n :]
        return weights

    def __call__(
        self,
        w: Params,
        x_NxTxD: jax.Array,
        visible_NxTxT: jax.Array,
        source: Source | None,
        key: jax.Array | None = None,
    ) -> jax.Array:
        layer = jax.checkpoint(self._layer) if self.rematerialize else self._layer
        return layer(w, x_NxTxD, visible_NxTxT, source, key)

    def _layer(
        self,
        w: Params,
        x_NxTxD: jax.Array,
        visible_NxTxT: jax.Array,
        source: Source | None,
        key: jax.Array | None,
    ) -> jax.Array:
        keys = (None,) * 3 if key is None else jax.random.split(key, 3)
        x_NxTxD = self.mix(w, x_NxTxD, visible_NxTxT, keys[0])
        if source is not None:
            read = self.read(w, x_NxTxD, self.memory(w, source), source.mask_BxS)
            x_NxTxD += dropout(read, self.dropout, keys[1])
        return x_NxTxD + dropout(self.transform(w, x_NxTxD), self.dropout, keys[2])

    def finish(self, w: Params, x: jax.Array, memory: KeysValues, source: Source) -> jax.Array:
        """All that follows self-attention, in decoding."""
        x += self.read(w, x, memory, source.mask_BxS)
        return x + self.transform(w, x)

    def mix(
        self, w: Params, x_NxTxD: jax.Array, visible_NxTxT: jax.Array, key: jax.Array | None
    ) -> jax.Array:
        """Self-attention, with its residual."""
        queries, own = self.project(w, x_NxTxD)
        attended = dense(self.attend(queries, own, visible_NxTxT), w["self_out"])
        return x_NxTxD + dropout(attended, self.dropout, key)

    def project(self, w: Params, x_NxTxD: jax.Array) -> tuple[jax.Array, KeysValues]:
        q, k, v = jnp.split(dense(rms_norm(x_NxTxD, w["self_norm"]), w["self_qkv"]), 3, -1)
        return q, KeysValues(self.by_head(k), self.by_head(v))

    def memory(self, w: Params, source: Source) -> KeysValues:
        k, v = jnp.split(dense(source.memory_BxSxD, w["cross_kv"]), 2, -1)
        return KeysValues(self.by_head(k), self.by_head(v))

    def read(
        self, w: Params, x_NxTxD: jax.Array, memory: KeysValues, mask_BxS: jax.Array
    ) -> jax.Array:
        """Attend to the source. A sentence's candidates query its one memory side by side."""
        queries = dense(rms_norm(x_NxTxD, w["cross_norm"]), w["cross_q"])
        queries = queries.reshape(len(mask_BxS), -1, self.width)
        attended = self.attend(queries, memory, mask_BxS[:, None])
        return dense(attended, w["cross_out"]).reshape(x_NxTxD.shape)

    def transform(self, w: Params, x: jax.Array) -> jax.Array:
        return dense(jax.nn.relu(dense(rms_norm(x, w["ffn_norm"]), w["ffn_in"])), w["ffn_out"])

    def attend(self, queries_NxTxD: jax.Array, to: KeysValues, visible: jax.Array) -> jax.Array:
        attention = self.attention(queries_NxTxD, to.keys_NxHxTxE, visible)
        return self.weigh(attention, to.values_NxHxTxE)

    def attention(
        self, queries_NxTxD: jax.Array, keys_NxHxSxE: jax.Array, visible: jax.Array
    ) -> jax.Array:
        queries = self.by_head(queries_NxTxD) * (self.width // self.heads) ** -0.5
        logits = jnp.einsum("nhte,nhse->nhts", queries, keys_NxHxSxE)
        return jax.nn.softmax(logits + jnp.where(visible[:, None], 0, IMPOSSIBLE))

    def weigh(self, attention_NxHxTxS: jax.Array, values_NxHxSxE: jax.Array) -> jax.Array:
        mixed = jnp.einsum("nhts,nhse->nhte", attention_NxHxTxS, values_NxHxSxE)
        return mixed.swapaxes(1, 2).reshape(len(mixed), -1, self.width)

    def by_head(self, x_NxTxD: jax.Array) -> jax.Array:
        return x_NxTxD.reshape(*x_NxTxD.shape[:2], self.heads, -1).swapaxes(1, 2)


_traced_once = jax.jit(lambda block, *arguments: block(*arguments), static_argnums=0)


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
        blocks, gain = self._weights(source)
        if isinstance(blocks, tuple):
            for w in blocks:
                x_NxTxD = _traced_once(self.block, w, x_NxTxD, visible_NxTxT, source)
            return rms_norm(x_NxTxD, gain)

        keys = None
        if self.has_rng("dropout"):
            keys = jax.random.split(self.make_rng("dropout"), self.layers + 1)
            x_NxTxD, keys = dropout(x_NxTxD, self.block.dropout, keys[0]), keys[1:]

        def layer(x: jax.Array, own: tuple[Params, jax.Array | None]) -> tuple[jax.Array, None]:
            return self.block(own[0], x, visible_NxTxT, source, own[1]), None

        # Unrolled, a layer is still traced once, and its activations are not copied into a stack.
        # But only a real loop stops the CPU compiler from recomputing all layers at once.
        unroll = not self.block.rematerialize
        return rms_norm(jax.lax.scan(layer, x_NxTxD, (blocks, keys), unroll=unroll)[0], gain)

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
                x = block.finish(w, block.mix(w, x, visible_NxTxT, None), memory, source)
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
                queries, new = block.project(w, x)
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
    depth = len(weights["blocks"]["ffn_in"])
    taken = (np.arange(1, layers + 1) * depth - 1) // layers
    is_first = np.diff(taken, prepend=-1)[:, None, None] > 0
    blocks = {
        name: w[taken] * is_first if name.endswith("_out") else w[taken]
        for name, w in weights["blocks"].items()
    }
    return weights | {"blocks": blocks}
