"""mRASP2's contrastive loss (Pan, Wang, Wu and Li 2021, arXiv:2105.09501).

Departures: the negatives are the whole batch's and not one device's, and a copy of the right
translation is none.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from natjax.errors import require, require_positive
from natjax.layers.block import rms_norm
from natjax.models.encoders import Multilingual
from natjax.models.model import Model
from natjax.structs import IMPOSSIBLE, PAD, Batch, Source, Term, Terms
from natjax.training.objectives import Objective


@dataclass(frozen=True)
class Contrastive(Objective):
    """A sentence's encoding should be nearer to its translation's than to any other target's."""

    weight: float = 1.0  # λ
    temperature: float = 0.1

    def __post_init__(self) -> None:
        require_positive(self, "temperature")

    def check(self, model: Model) -> None:
        require(
            isinstance(model.encoder, Multilingual), "Contrastive needs a Multilingual encoder."
        )

    def __call__(
        self, model: Model, teacher: Model | None, batch: Batch, progress: jax.Array
    ) -> Terms:
        source = model.read(batch)
        target = model.encode(jnp.hstack([batch.source_BxS[:, :1], batch.target_BxT]))
        term = contrast(source, target, self.temperature)._replace(weight=self.weight)
        return model.terms(model.for_loss(batch), source, batch, progress) | {"contrast": term}


def contrast(source: Source, target: Source, temperature: float) -> Term:
    def direction(side: Source) -> jax.Array:
        total_BxD = side.memory_BxSxD.sum(1, where=side.mask_BxS[..., None])
        return rms_norm(total_BxD, total_BxD.shape[1] ** -0.5)

    real_B, ids_BxT = source.ids_BxS[:, 0] != PAD, target.ids_BxS
    logits_BxB = direction(source) @ direction(target).T / temperature
    counted = jnp.eye(len(real_B), dtype=bool) | (real_B & (ids_BxT[:, None] != ids_BxT).any(-1))
    log_probs_BxB = jax.nn.log_softmax(jnp.where(counted, logits_BxB, IMPOSSIBLE))
    return Term(-log_probs_BxB.diagonal().sum(where=real_B), real_B.sum())
