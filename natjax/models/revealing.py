"""Parallel decoders that are shown part of the target in training.

Departure from both papers: a token's embedding is added to its slot instead of replacing it, so
this works with any latent, and a hidden slot needs no MASK token.
"""

import jax
import jax.numpy as jnp

from natjax.errors import require, require_fraction
from natjax.heads.softmax import Softmax
from natjax.latents.base import noise_by_position
from natjax.latents.length import Length
from natjax.layers.embedding import Embedding
from natjax.models.parallel import Parallel
from natjax.spec import part
from natjax.structs import PAD, Batch, Canvas, Output, Source


def reveal(canvas: Canvas, embedding: Embedding, tokens: jax.Array, where: jax.Array) -> Canvas:
    shown_NxTxD = jnp.where(where[..., None], embedding.tokens(tokens), 0)
    if canvas.slot_NxT is None:
        return canvas._replace(inputs_NxTxD=canvas.inputs_NxTxD + shown_NxTxD)
    slots = jnp.arange(len(tokens))[:, None], canvas.slot_NxT
    return canvas._replace(inputs_NxTxD=canvas.inputs_NxTxD.at[slots].add(shown_NxTxD))


def lowest(values_NxT: jax.Array, among_NxT: jax.Array, count_N: jax.Array) -> jax.Array:
    """Mark the `count` lowest values of each row, among the marked ones."""
    rank_NxT = jnp.where(among_NxT, values_NxT, jnp.inf).argsort(-1).argsort(-1)
    return among_NxT & (rank_NxT < count_N[:, None])


def choose(keys_N: jax.Array, among_NxT: jax.Array, count_N: jax.Array) -> jax.Array:
    """Mark `count` of each row's marked slots, uniformly and without replacement."""
    noise = noise_by_position(jax.random.uniform, keys_N, among_NxT.shape[1], 1)
    return lowest(noise[..., 0], among_NxT, count_N)


@part
class Glancing(Parallel):
    """GLAT (Qian et al. 2021, arXiv:2008.07905): the worse a first try, the more is revealed.

    It takes any head and any latent. The first try has no dropout, which makes it cheaper.
    """

    first_ratio: float = 0.5  # slots revealed for each wrong one, falling linearly over the run
    last_ratio: float = 0.3

    def __post_init__(self) -> None:
        require_fraction(self, "first_ratio", "last_ratio")
        super().__post_init__()

    def __call__(
        self, embedding: Embedding, source: Source, batch: Batch, progress: jax.Array
    ) -> Output:
        key = self.make_rng("noise")
        canvas, target, terms, _ = self.latent.observe(embedding, source, batch, key, progress)
        ratio = self.first_ratio + (self.last_ratio - self.first_ratio) * progress
        keys_N = source.keys(self.make_rng("noise"))
        reference, revealed = self.glance(embedding, source, canvas, target, ratio, keys_N)
        states = self.states(reveal(canvas, embedding, reference, revealed), source)
        return Output(states, self.head.unrevealed(target, revealed), terms, canvas.written_NxT)

    def glance(
        self,
        embedding: Embedding,
        source: Source,
        canvas: Canvas,
        target: jax.Array,
        ratio: jax.Array | float,
        keys_N: jax.Array,
    ) -> tuple[jax.Array, jax.Array]:
        """Each slot's token of the target, and the slots that are to see theirs."""
        tried = self.stack.reader(source)(canvas.inputs_NxTxD, canvas.mask_NxT[:, None])
        tried = jax.lax.stop_gradient(canvas.at_tokens(tried))
        reference, predicted = self.head.align(embedding, tried, target, canvas.written_NxT)
        wrong_N = (reference != predicted).sum(-1, where=reference != PAD)
        return reference, choose(keys_N, reference != PAD, jnp.floor(ratio * wrong_N))


class Rewriting(Parallel):
    """A decoder that goes over the same slots again, each of which is one token."""

    head: Softmax
    latent: Length

    def check(self) -> None:
        fits = isinstance(self.head, Softmax) and isinstance(self.latent, Length)
        require(fits, f"A {type(self).__name__} decoder needs a Softmax head and a Length latent.")


@part
class Masked(Rewriting):
    """A CMLM (Ghazvininejad et al. 2019, arXiv:1904.09324): from 1 to all tokens are hidden."""

    def __call__(
        self, embedding: Embedding, source: Source, batch: Batch, progress: jax.Array
    ) -> Output:
        key = self.make_rng("noise")
        canvas, target, terms, _ = self.latent.observe(embedding, source, batch, key, progress)
        hidden = hide(source.keys(self.make_rng("noise")), canvas.mask_NxT)
        states = self.states(reveal(canvas, embedding, target, ~hidden), source)
        return Output(states, jnp.where(hidden, target, PAD), terms, canvas.mask_NxT)


def hide(keys_N: jax.Array, real_NxT: jax.Array) -> jax.Array:
    keys_Nx2 = jax.vmap(jax.random.split)(keys_N)
    count_N = jax.vmap(lambda key, most: jax.random.randint(key, (), 1, most + 1))(
        keys_Nx2[:, 0], real_NxT.sum(-1)
    )
    return choose(keys_Nx2[:, 1], real_NxT, count_N)
