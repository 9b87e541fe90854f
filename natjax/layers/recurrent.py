"""GRU layers with additive attention (Bahdanau, Cho and Bengio 2015, arXiv:1409.0473).

Departures: layers are residual and read normalised inputs with positions, as the Transformer's do;
each decoder layer has an attention of its own; and its first state is zero.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from natjax.layers.block import Block, Trace, dropout, rms_norm
from natjax.layers.products import dense
from natjax.layers.transformer import Stack
from natjax.spec import part
from natjax.structs import IMPOSSIBLE, Params, Source


def gru(from_input: jax.Array, from_state: jax.Array, state: jax.Array) -> jax.Array:
    """The next state, from the two products that each hold reset, update and candidate."""
    (reset, update, new), (r, u, n) = (jnp.split(a, 3, -1) for a in (from_input, from_state))
    keep = jax.nn.sigmoid(update + u)
    return keep * state + (1 - keep) * jnp.tanh(new + jax.nn.sigmoid(reset + r) * n)


@part
@dataclass(frozen=True)
class Bidirectional(Block):
    """A GRU in each direction. `feed_forward` is the width of each; `heads` is not used."""

    def shapes(self, source_width: int | None) -> dict[str, tuple[int, ...]]:
        d, h = self.width, self.feed_forward
        states = {"forward": (h, 3 * h), "backward": (h, 3 * h)}
        return states | {"gru_in": (d, 6 * h), "gru_out": (2 * h, d), "gru_norm": (d,)}

    def _layer(
        self,
        w: Params,
        x_NxTxD: jax.Array,
        visible_NxTxT: jax.Array,
        source: Source | None,
        key: jax.Array | None,
    ) -> tuple[jax.Array, Trace]:
        inputs = dense(rms_norm(x_NxTxD, w["gru_norm"]), w["gru_in"]).swapaxes(0, 1)
        real_TxNx1 = visible_NxTxT[:, 0].T[..., None]

        def run(name: str, inputs: jax.Array) -> jax.Array:
            def step(state: jax.Array, own: Any) -> tuple[jax.Array, jax.Array]:
                state = gru(own[0], dense(state, w[name]), state) * own[1]
                return state, state

            first = jnp.zeros((len(x_NxTxD), self.feed_forward), inputs.dtype)
            return jax.lax.scan(step, first, (inputs, real_TxNx1), reverse=name == "backward")[1]

        both = jnp.concatenate([*map(run, ("forward", "backward"), jnp.split(inputs, 2, -1))], -1)
        x_NxTxD += dropout(dense(both.swapaxes(0, 1), w["gru_out"]), self.dropout, key)
        return x_NxTxD, {"states": x_NxTxD}


@part
@dataclass(frozen=True)
class Attentional(Block):
    """A GRU of width `feed_forward` that attends with its last state, and then a readout."""

    def shapes(self, source_width: int | None) -> dict[str, tuple[int, ...]]:
        d, h = self.width, self.feed_forward
        attention = {"query": (h, d), "cross_kv": (source_width or d, d), "energy": (d,)}
        cell = {"gru_in": (d, 3 * h), "context": (d, 3 * h), "state": (h, 3 * h), "gru_norm": (d,)}
        return attention | cell | {"readout": (2 * d + h, h), "gru_out": (h, d)}

    def memory(self, w: Params, source: Source) -> Any:
        return dense(source.memory_BxSxD, w["cross_kv"])

    def run(
        self,
        w: Params,
        x_NxTxD: jax.Array,
        state_NxH: jax.Array,
        keys_BxSxD: Any,
        source: Source,
    ) -> tuple[jax.Array, jax.Array]:
        """What the layer adds to each input, and its last state."""

        def step(state: jax.Array, from_input: jax.Array) -> tuple[jax.Array, jax.Array]:
            query_BxKx1xD = dense(state, w["query"]).reshape(len(keys_BxSxD), -1, 1, self.width)
            energy_BxKxS = (jnp.tanh(query_BxKx1xD + keys_BxSxD[:, None]) * energy_D).sum(-1)
            attention = jax.nn.softmax(
                jnp.where(source.mask_BxS[:, None], energy_BxKxS, IMPOSSIBLE)
            )
            context = (attention @ source.memory_BxSxD).reshape(len(state), -1)
            state = gru(from_input + dense(context, w["context"]), dense(state, w["state"]), state)
            return state, jnp.hstack([state, context])

        inputs, energy_D = rms_norm(x_NxTxD, w["gru_norm"]), w["energy"] * self.width**-0.5
        state_NxH, seen = jax.lax.scan(step, state_NxH, dense(inputs, w["gru_in"]).swapaxes(0, 1))
        hidden = jnp.tanh(dense(jnp.concatenate([inputs, seen.swapaxes(0, 1)], -1), w["readout"]))
        return dense(hidden, w["gru_out"]), state_NxH

    def _layer(
        self,
        w: Params,
        x_NxTxD: jax.Array,
        visible_NxTxT: jax.Array,
        source: Source | None,
        key: jax.Array | None,
    ) -> tuple[jax.Array, Trace]:
        assert source is not None
        first = jnp.zeros((len(x_NxTxD), self.feed_forward), x_NxTxD.dtype)
        added = self.run(w, x_NxTxD, first, self.memory(w, source), source)[0]
        x_NxTxD += dropout(added, self.dropout, key)
        return x_NxTxD, {"states": x_NxTxD}


@part
class Recurrent(Stack):
    """A decoder's stack whose cache is each layer's state."""

    block: Attentional

    def start(self, source: Source, rows: int, length: int) -> tuple[Any, Any]:
        block, (layers, memories, gain) = self.block, self._unstacked(source)

        def extend(states: Any, x: jax.Array, position_N: jax.Array) -> tuple[jax.Array, Any]:
            later = []
            for w, keys, state in zip(layers, memories, states, strict=True):
                added, state = block.run(w, x, state, keys, source)
                x += added
                later.append(state)
            return rms_norm(x, gain), later

        return [jnp.zeros((rows, block.feed_forward), gain.dtype)] * self.layers, extend
