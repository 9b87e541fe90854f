"""The plainest latent: the target's length, and a slot for each of its tokens."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from natjax.errors import require, require_fraction, require_positive
from natjax.latents.base import Inferred, Latent
from natjax.layers.embedding import Embedding, sinusoids
from natjax.layers.transformer import Stack
from natjax.spec import part
from natjax.structs import (
    EOS,
    IMPOSSIBLE,
    PAD,
    Canvas,
    Plan,
    Source,
    Term,
    for_candidates,
    length_mask,
    round_up,
)


@part
class Length(Latent):
    """A classifier of the length difference, on the max-pooled source (Ma et al. 2019).

    Neither length counts its EOS. A target is filled up with EOS to a multiple of `multiple`.

    With no `draft`, a slot holds only its position, as in FlowSeq's paper. With one, it also gets
    the encoder state at the same relative place (Gu et al.'s uniform copy) and its distance from
    the end, and the draft's layers then run over the slots.
    """

    draft: Stack | None = None
    reach: int = 20  # differences from -reach to reach
    multiple: int = 1
    smoothing: float = 0.1

    def __post_init__(self) -> None:
        require_positive(self, "multiple")
        require_fraction(self, "smoothing")
        require(self.reach >= self.multiple, "Length.reach must be at least Length.multiple.")
        super().__post_init__()

    def setup(self) -> None:
        self.classifier = nn.Dense(2 * self.reach + 1, kernel_init=nn.initializers.zeros)

    @property
    def width_multiple(self) -> int:
        return self.multiple

    def distribution(self, source: Source) -> Plan:
        """Every class's length and log-probability; an illegal length has no probability."""
        pooled_BxD = source.memory_BxSxD.max(1, where=source.mask_BxS[..., None], initial=-1e2)
        pooled_BxD = jnp.where(source.mask_BxS[:, :1], pooled_BxD, 0)
        length_BxC = source.length_B[:, None] - 1 + jnp.arange(-self.reach, self.reach + 1)
        legal_BxC = (length_BxC > 0) & (length_BxC % self.multiple == 0)
        logits_BxC = jnp.where(legal_BxC, self.classifier(pooled_BxD), IMPOSSIBLE)
        return Plan(length_BxC, jax.nn.log_softmax(logits_BxC))

    def propose(self, source: Source, count: int) -> Plan:
        classes = 2 * self.reach + 1
        require(count <= classes, f"The model tells {classes} lengths apart; ask for no more.")
        every = self.distribution(source)
        log_prob_BxK, class_BxK = jax.lax.top_k(every.log_prob_BxK, count)
        length_BxK = jnp.take_along_axis(every.length_BxK, class_BxK, 1)
        # Where too few lengths are legal, the best one stands in for the rest.
        legal_BxK = log_prob_BxK > IMPOSSIBLE / 2
        return jax.tree.map(
            lambda a: jnp.where(legal_BxK, a, a[:, :1]), Plan(length_BxK, log_prob_BxK)
        )

    def infer(
        self,
        embedding: Embedding,
        source: Source,
        target_NxT: jax.Array,
        key: jax.Array,
        progress: jax.Array | float,
    ) -> Inferred:
        rows, width = target_NxT.shape
        real_N = target_NxT[:, 0] != PAD
        length_N = round_up(jnp.maximum((target_NxT > EOS).sum(-1), real_N), self.multiple)
        canvas = self.slots(source, length_N, width)
        laid_out = jnp.where(canvas.mask_NxT, jnp.maximum(target_NxT, EOS), PAD)

        length_NxC, log_prob_NxC = (for_candidates(a, rows) for a in self.distribution(source))
        legal_NxC = log_prob_NxC > IMPOSSIBLE / 2
        # A length out of reach counts as the nearest legal one.
        nearest_N = jnp.where(legal_NxC, abs(length_NxC - length_N[:, None]), jnp.inf).argmin(-1)
        log_prob_N = log_prob_NxC[jnp.arange(rows), nearest_N]
        uniform_N = (log_prob_NxC * legal_NxC).sum(-1) / legal_NxC.sum(-1)
        loss_N = -(1 - self.smoothing) * log_prob_N - self.smoothing * uniform_N
        term = Term(jnp.where(real_N, loss_N, 0).sum(), length_N.sum())
        return Inferred(canvas, laid_out, {"length": term}, log_prob_N)

    def expand(
        self,
        source: Source,
        length_N: jax.Array,
        width: int,
        keys_N: jax.Array,
        spread_N: jax.Array,
    ) -> Canvas:
        return self.slots(source, length_N, width)

    @nn.compact
    def slots(self, source: Source, length_N: jax.Array, width: int) -> Canvas:
        rows, (sentences, _, depth) = len(length_N), source.memory_BxSxD.shape
        mask_NxT, positions_TxD = length_mask(length_N, width), sinusoids(width, depth)
        if self.draft is None:
            return Canvas(jnp.broadcast_to(positions_TxD, (rows, width, depth)), mask_NxT)

        last_Nx1 = jnp.maximum(length_N - 1, 0)[:, None]
        t_NxT = jnp.minimum(jnp.arange(width), last_Nx1)
        words_Nx1 = for_candidates(jnp.maximum(source.length_B - 1, 1), rows)[:, None]
        # The source token under the middle of each slot.
        s_NxT = (2 * t_NxT + 1) * words_Nx1 // (2 * last_Nx1 + 2)
        copied = source.memory_BxSxD[jnp.arange(sentences)[:, None], s_NxT.reshape(sentences, -1)]
        from_end = nn.Dense(depth, use_bias=False, name="from_end")(positions_TxD)[last_Nx1 - t_NxT]
        inputs_NxTxD = copied.reshape(rows, width, depth) + positions_TxD + from_end
        drafted = self.draft(inputs_NxTxD, mask_NxT[:, None], source)
        return Canvas(drafted + positions_TxD, mask_NxT)
