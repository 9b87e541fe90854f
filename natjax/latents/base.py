"""What a parallel decoder asks of its latent."""

from typing import NamedTuple

import flax.linen as nn
import jax

from natjax.layers.embedding import Embedding
from natjax.structs import Canvas, Plan, Source, Terms


class Inferred(NamedTuple):
    """A latent's reading of a known target."""

    canvas: Canvas
    target_NxT: jax.Array  # the target, laid out on the canvas's slots
    terms: Terms
    # log p(latent | x) - log q(latent | x, y). Adding log p(y | latent, x) gives an importance
    # weight, whose mean over draws estimates p(y | x).
    log_weight_N: jax.Array


class Latent(nn.Module):
    def infer(
        self,
        embedding: Embedding,
        source: Source,
        target_NxT: jax.Array,
        key: jax.Array,
        progress: jax.Array | float,
    ) -> Inferred:
        """Draw the latent given the target, for training and for scoring."""
        raise NotImplementedError

    def propose(self, source: Source, count: int) -> Plan:
        """The `count` likeliest lengths."""
        raise NotImplementedError

    def expand(
        self,
        source: Source,
        length_N: jax.Array,
        width: int,
        keys_N: jax.Array,
        spread_N: jax.Array,
    ) -> Canvas:
        """Draw the latent given a length, at a temperature for each row. At 0 nothing is random."""
        raise NotImplementedError

    @nn.nowrap
    def warm_up(self) -> "tuple[Latent, float] | None":
        """A simpler latent to train first, and its share of the run."""
        return None

    @property
    def width_multiple(self) -> int:
        """What the width of a canvas must be a multiple of."""
        return 1
