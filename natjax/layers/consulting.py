"""Layers that also attend to BERT (Zhu et al. 2020, arXiv:2002.06823).

Departures: they are pre-norm like every block here, and the two branches share their dropout.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from natjax.errors import require
from natjax.layers.block import Block, Trace, dropout
from natjax.spec import part
from natjax.structs import Params, Source


@dataclass(frozen=True)
class Consulting(Block):
    """Beside one of its attentions stands another, to BERT, and their results are mixed."""

    drop_net: float = 1.0  # the share of updates in which a layer uses only one of the two
    bert_width: int = 768  # training reads it off the BERT

    def __post_init__(self) -> None:
        require(0 <= self.drop_net <= 1, f"drop_net must be from 0 to 1, not {self.drop_net}.")
        super().__post_init__()

    def shapes(self, source_width: int | None) -> dict[str, tuple[int, ...]]:
        d = self.width
        own = {"bert_q": (d, d), "bert_kv": (self.bert_width, 2 * d), "bert_out": (d, d)}
        return super().shapes(source_width) | own

    def share(self, key: jax.Array | None) -> jax.Array | float:
        """BERT's part in the mix. One draw serves the whole batch."""
        if key is None:
            return 0.5
        draw, half = jax.random.uniform(jax.random.fold_in(key, 3)), self.drop_net / 2
        return jnp.where(draw < half, 0, jnp.where(draw >= 1 - half, 1, 0.5))


def _as_cross(w: Params, norm: str) -> Params:
    """BERT's branch, under the names that `Block.memory` and `Block.read` use."""
    return {f"cross_{name}": w[f"bert_{name}"] for name in ("q", "kv", "out")} | {
        "cross_norm": w[norm]
    }


@part
@dataclass(frozen=True)
class ConsultingEncoderBlock(Consulting):
    """BERT stands beside self-attention. Its stack is given BERT's states as its source."""

    def shapes(self, source_width: int | None) -> dict[str, tuple[int, ...]]:
        return super().shapes(None)

    def _layer(
        self,
        w: Params,
        x_NxTxD: jax.Array,
        visible_NxTxT: jax.Array,
        source: Source | None,
        key: jax.Array | None,
    ) -> tuple[jax.Array, Trace]:
        assert source is not None
        keys = (None,) * 2 if key is None else jax.random.split(key)
        theirs, share = _as_cross(w, "self_norm"), self.share(key)
        read = self.read(theirs, x_NxTxD, self.memory(theirs, source), source.mask_BxS)[0]
        own = self.mix(w, x_NxTxD, visible_NxTxT, None) - x_NxTxD
        x_NxTxD += dropout((1 - share) * own + share * read, self.dropout, keys[0])
        x_NxTxD += dropout(self.transform(w, x_NxTxD), self.dropout, keys[1])
        return x_NxTxD, {"states": x_NxTxD}


@part
@dataclass(frozen=True)
class ConsultingDecoderBlock(Consulting):
    """BERT stands beside attention to the encoder."""

    def _layer(
        self,
        w: Params,
        x_NxTxD: jax.Array,
        visible_NxTxT: jax.Array,
        source: Source | None,
        key: jax.Array | None,
    ) -> tuple[jax.Array, Trace]:
        return super()._layer(w | {"share": self.share(key)}, x_NxTxD, visible_NxTxT, source, key)

    def memory(self, w: Params, source: Source) -> Any:
        theirs = super().memory(_as_cross(w, "cross_norm"), source.context)
        return super().memory(w, source), (theirs, source.context.mask_BxS)

    def read(
        self, w: Params, x_NxTxD: jax.Array, memory: Any, mask_BxS: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        own, logits = super().read(w, x_NxTxD, memory[0], mask_BxS)
        theirs = super().read(_as_cross(w, "cross_norm"), x_NxTxD, *memory[1])[0]
        share = w.get("share", self.share(None))
        return (1 - share) * own + share * theirs, logits
