"""What a parallel decoder asks of its latent."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from natjax.data.tagger import Tagger
from natjax.layers.embedding import Embedding
from natjax.structs import Batch, Canvas, Facts, Plan, Source, Terms


class Inferred(NamedTuple):
    """A latent's reading of a known target."""

    canvas: Canvas
    target_NxT: jax.Array  # the target, laid out as the canvas's tokens are
    terms: Terms
    # log p(latent | x) - log q(latent | x, y). Adding log p(y | latent, x) gives an importance
    # weight, whose mean over draws estimates p(y | x).
    log_weight_N: jax.Array


class Latent(nn.Module):
    """A subclass defines `infer`, `propose` and `expand`; the rest have defaults."""

    def infer(
        self,
        embedding: Embedding,
        source: Source,
        target_NxT: jax.Array,
        key: jax.Array,
        progress: jax.Array | float,
    ) -> Inferred:
        """Draw the latent given the target's text."""
        raise NotImplementedError

    def propose(self, source: Source, count: int) -> Plan:
        """The `count` likeliest lengths, with any choices that they follow from."""
        raise NotImplementedError

    def expand(
        self,
        embedding: Embedding,
        source: Source,
        plan: Plan,
        width: int,
        keys_N: jax.Array,
        spread_N: jax.Array,
    ) -> Canvas:
        """Draw the latent given a plan, at a temperature for each row. At 0 nothing is random."""
        raise NotImplementedError

    def observe(
        self,
        embedding: Embedding,
        source: Source,
        batch: Batch,
        key: jax.Array,
        progress: jax.Array | float,
    ) -> Inferred:
        """`infer` in training, where the batch has the tags of the latent's `tagger`."""
        return self.infer(embedding, source, batch.target_BxT, key, progress)

    def vary(self, source: Source, plan: Plan, keys_N: jax.Array, spread_N: jax.Array) -> Plan:
        """Redraw, at a temperature for each row, whatever decides the length."""
        return plan

    @property
    def tagger(self) -> Tagger | None:
        return None

    @nn.nowrap
    def fitted(self, facts: Facts) -> "Latent":
        """This latent, made to suit its corpus."""
        return self

    @nn.nowrap
    def explain(
        self, source: Sequence[str], output: Sequence[str], choice: Sequence[int]
    ) -> dict[str, Any]:
        """A plan's choices as named lists of pairs, given the text of each side's pieces."""
        return {}

    @nn.nowrap
    def passes(self, choice: Sequence[int]) -> int:
        """The steps that it took, one after another, to make these choices."""
        return 0

    @nn.nowrap
    def warm_up(self) -> "tuple[Latent, float] | None":
        """A simpler latent to train first, and its share of the run."""
        return None

    @property
    def writes_eos(self) -> bool:
        """Whether a slot may hold EOS. If not, none can cut the sentence short."""
        return True

    @property
    def width_multiple(self) -> int:
        """What the width of a canvas must be a multiple of."""
        return 1


def most_tokens(source: Source) -> jax.Array:
    """The longest target that a latent may plan, so that an untrained one stays within memory."""
    return 4 * source.length_B + 10


def noise_by_position(
    sampler: Callable[..., jax.Array], keys_N: jax.Array, width: int, channels: int
) -> jax.Array:
    """[N, width, channels], each position from its own key, so that padding changes none."""

    def draw(key: jax.Array, position: jax.Array) -> jax.Array:
        return sampler(jax.random.fold_in(key, position), (channels,))

    return jax.vmap(jax.vmap(draw, (None, 0)), (0, None))(keys_N, jnp.arange(width))
