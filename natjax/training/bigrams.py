"""Fine-tuning CTC on the bigrams that it shares with the target, wherever they stand.

Shao and Feng 2022, arXiv:2210.03953.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from natjax.errors import require
from natjax.heads.ctc import Ctc
from natjax.models.model import Model
from natjax.structs import BLANK, EOS, PAD, Batch, Term, Terms
from natjax.training.objectives import Objective


@dataclass(frozen=True)
class BigramMatch(Objective):
    """One minus the F1 score of the expected bigram counts."""

    def check(self, model: Model) -> None:
        require(isinstance(model.decoder.head, Ctc), "BigramMatch needs a Ctc head.")

    def __call__(
        self, model: Model, teacher: Model | None, batch: Batch, progress: jax.Array
    ) -> Terms:
        source, target_BxT = model.read(batch), batch.target_BxT
        canvas = model.decoder.latent.slots(source)
        probs_BxLxV = jax.nn.softmax(model.shared.logits(model.decoder.states(canvas, source)))
        expected_BxT, total_B = expected_bigrams(probs_BxLxV, canvas.mask_NxT, target_BxT)

        first, second = target_BxT[:, :-1], target_BxT[:, 1:]
        count_BxT = (
            (first[..., None] == first[:, None]) & (second[..., None] == second[:, None])
        ).sum(-1)
        matched_B = jnp.minimum(expected_BxT / count_BxT, 1).sum(-1, where=second > EOS)
        wanted_B, length_B = (second > EOS).sum(-1), (target_BxT != PAD).sum(-1)
        loss_B = 1 - 2 * matched_B / jnp.maximum(total_B + wanted_B, 1)
        return {"tokens": Term((loss_B * length_B).sum(), length_B.sum())}


def expected_bigrams(
    probs_BxLxV: jax.Array, mask_BxL: jax.Array, target_BxT: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """How often the collapsed output has each of the target's bigrams, and how many it has."""
    blank_BxL = probs_BxLxV[..., BLANK]
    log_blank = jnp.log(blank_BxL + 1e-20)
    upto_BxL = log_blank.cumsum(-1)
    # Slots i < j write neighbours when every slot between them is blank, unless they form a run.
    ordered = ~jnp.tri(mask_BxL.shape[1], dtype=bool) & mask_BxL[:, None]
    between = (upto_BxL - log_blank)[:, None] - upto_BxL[..., None]
    bridge_BxLxL = jnp.exp(jnp.where(ordered, between, -jnp.inf))

    def pairs(left_BxLxT: jax.Array, right_BxLxT: jax.Array) -> jax.Array:
        return (left_BxLxT * (bridge_BxLxL @ right_BxLxT)).sum(1)

    def runs(probs_BxLxC: jax.Array) -> jax.Array:
        return (probs_BxLxC[:, :-1] * probs_BxLxC[:, 1:]).sum(1, where=mask_BxL[:, 1:, None])

    own_BxLxT = jnp.take_along_axis(probs_BxLxV, target_BxT[:, None], -1)
    left, right, written = own_BxLxT[..., :-1], own_BxLxT[..., 1:], 1 - blank_BxL[..., None]
    each_BxT = pairs(left, right) - (target_BxT[:, :-1] == target_BxT[:, 1:]) * runs(left)
    runs_BxV = runs(probs_BxLxV)
    return each_BxT, pairs(written, written)[:, 0] - runs_BxV.sum(-1) + runs_BxV[:, BLANK]
