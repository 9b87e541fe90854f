"""What a training stage minimises. An objective has no weights of its own."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp

from natjax.errors import require
from natjax.latents.fertility import Fertility
from natjax.models.model import Model
from natjax.structs import EOS, PAD, Batch, Term, Terms


@dataclass(frozen=True)
class Objective:
    """The model's own loss terms. Models arrive bound to their weights, the teacher's frozen."""

    needs_teacher: ClassVar[bool] = False

    def check(self, model: Model) -> None:
        """Refuse a model that this objective does not fit."""

    def check_teacher(self, model: Model, teacher: Model) -> None:
        """Refuse a teacher that does not fit the model."""

    def __call__(
        self, model: Model, teacher: Model | None, batch: Batch, progress: jax.Array
    ) -> Terms:
        return model(batch, progress)


@dataclass(frozen=True)
class TeacherApproval(Objective):
    """Gu et al.'s fine-tuning: λ(L_RL + L_BP) + (1 - λ) L_KD.

    C(f) is the teacher's expected surprise at the student's output for the fertilities f. L_BP is
    C at the aligner's fertilities, and trains the decoder. L_RL trains the fertility predictor by
    REINFORCE on C, with the average fertilities as its baseline.
    """

    needs_teacher = True

    share: float = 0.25  # λ
    reward_scale: float = 0.1
    slack: int = 4  # a draw that is longer than its target by more than this teaches nothing

    def check(self, model: Model) -> None:
        latent = getattr(model.decoder, "latent", None)
        require(isinstance(latent, Fertility), "TeacherApproval needs a Fertility latent.")

    def __call__(
        self, model: Model, teacher: Model | None, batch: Batch, progress: jax.Array
    ) -> Terms:
        assert teacher is not None
        decoder, embedding, latent = model.decoder, model.shared, model.decoder.latent
        source, taught = model.read(batch), teacher.read(batch)
        key = model.make_rng("noise")

        def cost(states: jax.Array, mask_NxT: jax.Array) -> jax.Array:
            output_NxT = jnp.where(mask_NxT, model.head.predict(embedding, states), PAD)
            theirs = teacher.shared.logits(
                teacher.decoder.states(teacher.shared, taught, output_NxT)
            )
            return expected_surprise(embedding.logits(states), theirs, mask_NxT)

        canvas, target_BxT, terms, _ = latent.observe(embedding, source, batch, key, progress)
        states = decoder.states(canvas, source)
        terms = {"tokens": model.head.loss(embedding, states, target_BxT), **terms}
        terms = {name: term._replace(weight=1 - self.share) for name, term in terms.items()}
        terms["bp"] = Term(cost(states, canvas.mask_NxT).sum(), canvas.mask_NxT.sum(), self.share)

        average = latent.average(source)
        drawn = latent.vary(source, average, source.keys(key), jnp.ones(len(target_BxT)))
        both_NxS = jnp.hstack([drawn.choice_BxKxC, average.choice_BxKxC]).reshape(
            -1, source.ids_BxS.shape[1]
        )
        canvas = latent.copied(embedding, source, both_NxS, target_BxT.shape[1] + self.slack)
        cost_Bx2 = cost(decoder.states(canvas, source), canvas.mask_NxT).reshape(-1, 2)
        advantage_B = self.reward_scale * (cost_Bx2[:, 1] - cost_Bx2[:, 0])
        longer_B = jnp.maximum(drawn.length_BxK, average.length_BxK)[:, 0]
        whole_B = source.mask_BxS[:, 0] & (longer_B <= (target_BxT != PAD).sum(-1) + self.slack)
        surrogate = reinforce(drawn.log_prob_BxK[:, 0], advantage_B, whole_B)
        return terms | {"rl": Term(surrogate, (source.ids_BxS > EOS).sum(), self.share)}


def expected_surprise(
    student_NxTxV: jax.Array, teacher_NxTxV: jax.Array, mask_NxT: jax.Array
) -> jax.Array:
    """-Σ_t Σ_v p_student log p_teacher for each row, from logits."""
    surprise = -jax.lax.stop_gradient(jax.nn.log_softmax(teacher_NxTxV))
    return (jax.nn.softmax(student_NxTxV) * surprise).sum(-1).sum(-1, where=mask_NxT)


def reinforce(log_prob_B: jax.Array, advantage_B: jax.Array, real_B: jax.Array) -> jax.Array:
    """A surrogate whose gradient is REINFORCE's, with the mean of the other rows as a baseline.

    Leaving a row's own advantage out of its baseline keeps the gradient unbiased.
    """
    advantage_B = jnp.where(real_B, advantage_B, 0)
    others_B = (advantage_B.sum() - advantage_B) / jnp.maximum(real_B.sum() - 1, 1)
    return -(jax.lax.stop_gradient(advantage_B - others_B) * log_prob_B).sum(where=real_B)
