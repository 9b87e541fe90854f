"""The plainest latent: the target's length, and a slot for each of its tokens."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from natjax.errors import require, require_fraction, require_positive
from natjax.latents.base import Inferred, Latent
from natjax.latents.copy import Copy, gather, uniform_index
from natjax.layers.embedding import Embedding, sinusoids
from natjax.layers.transformer import Stack
from natjax.spec import part
from natjax.structs import (
    EOS,
    IMPOSSIBLE,
    PAD,
    Canvas,
    Facts,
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

    A slot holds its position, as in FlowSeq's paper, and any copy of the source. With `counting`
    it also gets the encoder state at the same relative place and its distance from the end. A
    `draft` implies that, and its layers then run over the slots.
    """

    draft: Stack | None = None
    reach: int = 20  # differences from -reach to reach; training widens it if the corpus needs
    multiple: int = 1
    smoothing: float = 0.1
    copying: Copy | None = None
    counting: bool = False

    def __post_init__(self) -> None:
        require_positive(self, "multiple")
        require_fraction(self, "smoothing")
        require(self.reach >= self.multiple, "Length.reach must be at least Length.multiple.")
        super().__post_init__()

    def setup(self) -> None:
        self.classifier = nn.Dense(2 * self.reach + 1, kernel_init=nn.initializers.zeros)

    @nn.nowrap
    def fitted(self, facts: Facts) -> "Length":
        return self.clone(reach=max(self.reach, facts.difference))

    @property
    def writes_eos(self) -> bool:
        return self.multiple > 1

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
        canvas = self.slots(embedding, source, length_N, width)
        laid_out = jnp.where(canvas.mask_NxT, jnp.maximum(target_NxT, EOS), PAD)

        length_NxC, log_prob_NxC = (for_candidates(a, rows) for a in self.distribution(source)[:2])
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
        embedding: Embedding,
        source: Source,
        plan: Plan,
        width: int,
        keys_N: jax.Array,
        spread_N: jax.Array,
    ) -> Canvas:
        return self.slots(embedding, source, plan.length_BxK.ravel(), width)

    @nn.compact
    def slots(
        self, embedding: Embedding, source: Source, length_N: jax.Array, width: int
    ) -> Canvas:
        depth = source.memory_BxSxD.shape[-1]
        mask_NxT, positions_TxD = length_mask(length_N, width), sinusoids(width, depth)
        inputs_NxTxD = jnp.broadcast_to(positions_TxD, (len(length_N), width, depth))
        if self.copying is not None:
            inputs_NxTxD += self.copying(embedding, source, length_N, width)
        if self.draft is None and not self.counting:
            return Canvas(inputs_NxTxD, mask_NxT)

        inputs_NxTxD += gather(source.memory_BxSxD, uniform_index(source, length_N, width))
        from_end = nn.Dense(depth, use_bias=False, name="from_end")(positions_TxD)
        inputs_NxTxD += from_end[jnp.maximum(length_N[:, None] - 1 - jnp.arange(width), 0)]
        if self.draft is not None:
            inputs_NxTxD = self.draft(inputs_NxTxD, mask_NxT[:, None], source) + positions_TxD
        return Canvas(inputs_NxTxD, mask_NxT)
