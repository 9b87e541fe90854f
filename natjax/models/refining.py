"""Iterative refinement: one decoder drafts, and a second rewrites the draft again and again.

Lee, Mansimov and Cho 2018, arXiv:1802.06901. Departures: blocks have plain residuals, positions
are added to each pass's input in place of positional attention, and the length is learned along
with the rest.
"""

import jax
import jax.numpy as jnp

from natjax.errors import require, require_fraction
from natjax.latents.base import noise_by_position
from natjax.layers.embedding import Embedding
from natjax.layers.transformer import Stack
from natjax.models.revealing import Rewriting, choose
from natjax.spec import part
from natjax.structs import EOS, Batch, Output, Source

KEEP, REPEAT, REPLACE, SWAP = range(4)


@part
class Refining(Rewriting):
    version = 2

    refiner: Stack
    # One for each pass after the first in training: the share of its reference that is edited.
    corruption: tuple[float, ...] = (0.63, 0.37, 0.1)
    denoising: float = 0.5  # how often a pass reads that reference instead of the last output

    def check(self) -> None:
        super().check()
        require_fraction(self, "denoising")
        require(
            bool(self.corruption) and all(0 <= share <= 1 for share in self.corruption),
            f"corruption must be one or more shares from 0 to 1, not {self.corruption}.",
        )

    def __call__(
        self, embedding: Embedding, source: Source, batch: Batch, progress: jax.Array
    ) -> Output:
        states, target, terms, mask = super().__call__(embedding, source, batch, progress)
        for number, share in enumerate(self.corruption, 1):
            terms[f"pass_{number}"] = self.head.loss(embedding, states, target)
            edit_keys, coin_keys = (source.keys(self.make_rng("noise")) for _ in range(2))
            denoises_N = jax.vmap(jax.random.uniform)(coin_keys) < self.denoising
            previous = jnp.where(
                denoises_N[:, None],
                corrupt(target, edits(edit_keys, target, share, len(embedding.table_VxD))),
                self.head.predict(embedding, states, eos=False),
            )
            states = self.refiner(states + embedding.sequence(previous), mask[:, None], source)
        return Output(states, target, terms, mask)


def edits(
    keys_N: jax.Array, target_NxT: jax.Array, share: float, vocabulary: int
) -> tuple[jax.Array, jax.Array]:
    """For each position, its kind of edit and a random token. The last token is never chosen."""
    width, length_N = target_NxT.shape[1], (target_NxT > EOS).sum(-1)
    where_keys, kind_keys = jax.vmap(jax.random.split)(keys_N).T
    count_N = jnp.maximum(jnp.floor(share * length_N), 1)
    chosen_NxT = choose(where_keys, jnp.arange(width) < length_N[:, None] - 1, count_N)
    noise_NxTx2 = noise_by_position(jax.random.uniform, kind_keys, width, 2)
    drawn_NxTx2 = (noise_NxTx2 * jnp.array([3, vocabulary - EOS - 1])).astype(target_NxT.dtype)
    return jnp.where(chosen_NxT, REPEAT + drawn_NxTx2[..., 0], KEEP), EOS + 1 + drawn_NxTx2[..., 1]


def corrupt(target_NxT: jax.Array, edits: tuple[jax.Array, jax.Array]) -> jax.Array:
    """Apply the edits from left to right: overwrite the next token, replace this one, or swap."""

    def apply(this_N: jax.Array, at: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        next_N, kind_N, random_N = at
        written_N = jnp.select([kind_N == REPLACE, kind_N == SWAP], [random_N, next_N], this_N)
        return jnp.where((kind_N == REPEAT) | (kind_N == SWAP), this_N, next_N), written_N

    columns = tuple(array.T for array in (jnp.roll(target_NxT, -1, 1), *edits))
    return jax.lax.scan(apply, target_NxT[:, 0], columns)[1].T
