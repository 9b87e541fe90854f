"""The Transformer layer (Vaswani et al. 2017, arXiv:1706.03762).

Pre-norm with RMS normalisation, ReLU and no biases, all of which CTranslate2's format can hold.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp

from natjax.errors import require, require_fraction, require_positive
from natjax.layers.products import dense
from natjax.spec import operational, part
from natjax.structs import IMPOSSIBLE, Params, Source

NORM_EPSILON = 1e-6


class KeysValues(NamedTuple):
    keys_NxHxTxE: jax.Array
    values_NxHxTxE: jax.Array


# A layer's output `states`, and its logits over the source as `alignment`. A stack's has a first
# axis of layers.
Trace = dict[str, jax.Array]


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
        return self.traced(w, x_NxTxD, visible_NxTxT, source, key)[0]

    def traced(
        self,
        w: Params,
        x_NxTxD: jax.Array,
        visible_NxTxT: jax.Array,
        source: Source | None,
        key: jax.Array | None = None,
    ) -> tuple[jax.Array, Trace]:
        layer = jax.checkpoint(self._layer) if self.rematerialize else self._layer
        return layer(w, x_NxTxD, visible_NxTxT, source, key)

    def _layer(
        self,
        w: Params,
        x_NxTxD: jax.Array,
        visible_NxTxT: jax.Array,
        source: Source | None,
        key: jax.Array | None,
    ) -> tuple[jax.Array, Trace]:
        keys = (None,) * 3 if key is None else jax.random.split(key, 3)
        x_NxTxD, trace = self.enter(w, x_NxTxD)
        x_NxTxD = self.mix(w, x_NxTxD, visible_NxTxT, keys[0])
        if source is not None:
            read, trace["alignment"] = self.read(
                w, x_NxTxD, self.memory(w, source), source.mask_BxS
            )
            x_NxTxD += dropout(read, self.dropout, keys[1])
        x_NxTxD += dropout(self.transform(w, x_NxTxD), self.dropout, keys[2])
        return x_NxTxD, trace | {"states": x_NxTxD}

    def enter(self, w: Params, x: jax.Array) -> tuple[jax.Array, Trace]:
        """Whatever a subclass does to each state before self-attention."""
        return x, {}

    def finish(self, w: Params, x: jax.Array, memory: KeysValues, source: Source) -> jax.Array:
        """All that follows self-attention, in decoding."""
        x += self.read(w, x, memory, source.mask_BxS)[0]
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
    ) -> tuple[jax.Array, jax.Array]:
        """Attend to the source, with the logits. A sentence's candidates query it side by side."""
        queries = dense(rms_norm(x_NxTxD, w["cross_norm"]), w["cross_q"])
        queries = queries.reshape(len(mask_BxS), -1, self.width)
        logits = self.logits(queries, memory.keys_NxHxTxE, mask_BxS[:, None])
        attended = self.weigh(jax.nn.softmax(logits), memory.values_NxHxTxE)
        return dense(attended, w["cross_out"]).reshape(x_NxTxD.shape), logits

    def transform(self, w: Params, x: jax.Array) -> jax.Array:
        return dense(jax.nn.relu(dense(rms_norm(x, w["ffn_norm"]), w["ffn_in"])), w["ffn_out"])

    def attend(self, queries_NxTxD: jax.Array, to: KeysValues, visible: jax.Array) -> jax.Array:
        attention = jax.nn.softmax(self.logits(queries_NxTxD, to.keys_NxHxTxE, visible))
        return self.weigh(attention, to.values_NxHxTxE)

    def logits(
        self, queries_NxTxD: jax.Array, keys_NxHxSxE: jax.Array, visible: jax.Array
    ) -> jax.Array:
        queries = self.by_head(queries_NxTxD) * (self.width // self.heads) ** -0.5
        logits = jnp.einsum("nhte,nhse->nhts", queries, keys_NxHxSxE)
        return logits + jnp.where(visible[:, None], 0, IMPOSSIBLE)

    def weigh(self, attention_NxHxTxS: jax.Array, values_NxHxSxE: jax.Array) -> jax.Array:
        mixed = jnp.einsum("nhts,nhse->nhte", attention_NxHxTxS, values_NxHxSxE)
        return mixed.swapaxes(1, 2).reshape(len(mixed), -1, self.width)

    def by_head(self, x_NxTxD: jax.Array) -> jax.Array:
        return x_NxTxD.reshape(*x_NxTxD.shape[:2], self.heads, -1).swapaxes(1, 2)
