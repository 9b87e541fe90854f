"""Fertilities: how many target tokens each source token is owed (Gu et al. 2018, arXiv:1711.02281).

p(y, f|x) = Π_i p(f_i|x) Π_t p(y_t|copy(x, f), x), trained on the fertilities of a word aligner.
The source's EOS always has fertility 1, and its slot holds the target's.
"""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from natjax.data.alignment import Aligner
from natjax.errors import require
from natjax.latents.base import Inferred, Latent, most_tokens, noise_by_position
from natjax.latents.copy import fertility_index, gather
from natjax.layers.embedding import Embedding, sinusoids
from natjax.spec import part
from natjax.structs import (
    EOS,
    IMPOSSIBLE,
    PAD,
    Batch,
    Canvas,
    Plan,
    Source,
    Term,
    for_candidates,
    length_mask,
)


@part
class Fertility(Latent):
    aligner: Aligner = Aligner()
    classes: int = 50  # fertilities from 0 up; a larger one counts as the largest

    def __post_init__(self) -> None:
        require(self.classes > 1, f"Fertility.classes must be at least 2, not {self.classes}.")
        super().__post_init__()

    def setup(self) -> None:
        self.classifier = nn.Dense(self.classes, kernel_init=nn.initializers.zeros)

    @property
    def tagger(self) -> Aligner:
        return self.aligner

    def distribution(self, source: Source) -> jax.Array:
        """log p(f_i|x), [B, S, classes]. EOS is sure to have 1, and padding 0."""
        fixed = jnp.arange(self.classes) == source.mask_BxS[..., None]
        free = jax.nn.log_softmax(self.classifier(source.memory_BxSxD))
        return jnp.where(source.ids_BxS[..., None] > EOS, free, jnp.where(fixed, 0, IMPOSSIBLE))

    def log_prob(self, source: Source, fertility_BxKxS: jax.Array) -> jax.Array:
        class_BxSxK = jnp.minimum(fertility_BxKxS, self.classes - 1).swapaxes(1, 2)
        return jnp.take_along_axis(self.distribution(source), class_BxSxK, -1).sum(1)

    def aligned(self, batch: Batch) -> jax.Array:
        """[B, S]: how many target tokens the aligner linked to each source token."""
        links_BxTxS = batch.tags_BxTxC == jnp.arange(batch.source_BxS.shape[1])
        return (links_BxTxS & (batch.target_BxT != PAD)[..., None]).sum(1)

    def observe(
        self,
        embedding: Embedding,
        source: Source,
        batch: Batch,
        key: jax.Array,
        progress: jax.Array | float,
    ) -> Inferred:
        fertility_BxS = self.aligned(batch)
        log_prob_B = self.log_prob(source, fertility_BxS[:, None])[:, 0]
        canvas = self.copied(embedding, source, fertility_BxS, batch.target_BxT.shape[1])
        terms = {"fertility": Term(-log_prob_B.sum(), (source.ids_BxS > EOS).sum())}
        return Inferred(canvas, batch.target_BxT, terms, log_prob_B)

    def infer(
        self,
        embedding: Embedding,
        source: Source,
        target_NxT: jax.Array,
        key: jax.Array,
        progress: jax.Array | float,
    ) -> Inferred:
        """With no aligner at hand, draw from the prior, given their sum, the target's length."""
        rows, width = target_NxT.shape
        log_probs, keys_N = (
            for_candidates(array, rows) for array in (self.distribution(source), source.keys(key))
        )
        noise = noise_by_position(jax.random.gumbel, keys_N, log_probs.shape[1], self.classes)
        fertility_NxS, log_total_N = jax.vmap(draw_with_sum, (0, 0, 0, None))(
            log_probs, noise, (target_NxT != PAD).sum(-1), width
        )
        canvas = self.copied(embedding, source, fertility_NxS, width)
        return Inferred(canvas, target_NxT, {}, log_total_N)

    def propose(self, source: Source, count: int) -> Plan:
        require(count == 1, "Fertilities set the length. Keep lengths=1, and raise samples.")
        return self._plan(source, self.distribution(source).argmax(-1)[:, None])

    def average(self, source: Source) -> Plan:
        """Each token's expected fertility, rounded."""
        mean_BxS = jnp.exp(self.distribution(source)) @ jnp.arange(self.classes, dtype=float)
        return self._plan(source, jnp.round(mean_BxS).astype(int)[:, None])

    def vary(self, source: Source, plan: Plan, keys_N: jax.Array, spread_N: jax.Array) -> Plan:
        log_probs = self.distribution(source)
        sentences, tokens, _ = log_probs.shape
        noise = noise_by_position(jax.random.gumbel, keys_N, tokens, self.classes)
        noise = (spread_N[:, None, None] * noise).reshape(sentences, -1, tokens, self.classes)
        return self._plan(source, (log_probs[:, None] + noise).argmax(-1))

    def expand(
        self,
        embedding: Embedding,
        source: Source,
        plan: Plan,
        width: int,
        keys_N: jax.Array,
        spread_N: jax.Array,
    ) -> Canvas:
        return self.copied(embedding, source, plan.choice_NxC, width)

    def copied(
        self, embedding: Embedding, source: Source, fertility_NxS: jax.Array, width: int
    ) -> Canvas:
        vectors_BxSxD = embedding.tokens(source.ids_BxS)
        inputs_NxTxD = gather(vectors_BxSxD, fertility_index(fertility_NxS, width))
        inputs_NxTxD += sinusoids(width, inputs_NxTxD.shape[-1])
        return Canvas(inputs_NxTxD, length_mask(fertility_NxS.sum(-1), width))

    @nn.nowrap
    def explain(
        self, source: Sequence[str], output: Sequence[str], choice: Sequence[int]
    ) -> dict[str, Any]:
        return {"fertilities": [[*pair] for pair in zip(source, choice, strict=False)]}

    def _plan(self, source: Source, fertility_BxKxS: jax.Array) -> Plan:
        """These fertilities, held to at least one word and to no more than a sane number."""
        is_word = (source.ids_BxS > EOS)[:, None]
        ends = jnp.where(is_word, fertility_BxKxS, 0).cumsum(-1)
        ends = jnp.minimum(
            jnp.maximum(ends, ends[..., -1:] == 0), most_tokens(source)[:, None, None]
        )
        fertility_BxKxS = jnp.where(is_word, jnp.diff(ends, prepend=0), source.mask_BxS[:, None])
        log_prob_BxK = self.log_prob(source, fertility_BxKxS)
        return Plan(fertility_BxKxS.sum(-1), log_prob_BxK, fertility_BxKxS)


def draw_with_sum(
    log_probs_SxC: jax.Array, gumbel_SxC: jax.Array, total: jax.Array, most: int
) -> tuple[jax.Array, jax.Array]:
    """Independent classes drawn given that they add up to `total`, and that sum's log-probability.

    A pass forwards finds the chance of each partial sum, and a pass backwards draws.
    """
    before_TxC = jnp.arange(most + 1)[:, None] - jnp.arange(log_probs_SxC.shape[1])

    def forwards(sums_T: jax.Array, log_probs_C: jax.Array) -> tuple[jax.Array, jax.Array]:
        joint_TxC = jnp.where(before_TxC >= 0, sums_T[before_TxC], IMPOSSIBLE) + log_probs_C
        return jnp.maximum(jax.nn.logsumexp(joint_TxC, -1), IMPOSSIBLE), joint_TxC

    def backwards(left: jax.Array, own: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        drawn = (own[0][left] + own[1]).argmax()
        return left - drawn, drawn

    nothing_T = jnp.full(most + 1, IMPOSSIBLE, log_probs_SxC.dtype).at[0].set(0)
    sums_T, joint_SxTxC = jax.lax.scan(forwards, nothing_T, log_probs_SxC)
    return jax.lax.scan(backwards, total, (joint_SxTxC, gumbel_SxC), reverse=True)[1], sums_T[total]
