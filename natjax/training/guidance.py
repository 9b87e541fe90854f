"""Objectives that show a parallel decoder the inside of an autoregressive one.

Both run on the same target, and the two slots that predict a token are paired.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from natjax.errors import require
from natjax.heads.softmax import Softmax
from natjax.latents.length import Length
from natjax.layers.actions import ActingBlock
from natjax.layers.block import Trace
from natjax.models.left_to_right import LeftToRight
from natjax.models.model import Model
from natjax.models.parallel import Parallel
from natjax.structs import EOS, PAD, Batch, Term, Terms
from natjax.training.objectives import Objective


@dataclass(frozen=True)
class _Guided(Objective):
    needs_teacher = True

    def check(self, model: Model) -> None:
        decoder = model.decoder
        require(
            type(decoder) is Parallel and isinstance(decoder.latent, Length),
            f"{type(self).__name__} needs a plain Parallel decoder with a Length latent.",
        )

    def check_teacher(self, model: Model, teacher: Model) -> None:
        ours, theirs = (self._layout(m) for m in (model, teacher))
        require(
            type(teacher.decoder) is LeftToRight and ours == theirs,
            f"{type(self).__name__} needs an autoregressive guide whose decoder matches the "
            f"model's, but they have {theirs} and {ours}. Change both through size.",
        )

    def _layout(self, model: Model) -> dict[str, int]:
        return {"layers": model.decoder.stack.layers}

    def __call__(
        self, model: Model, teacher: Model | None, batch: Batch, progress: jax.Array
    ) -> Terms:
        assert teacher is not None
        embedding, source = model.for_loss(batch), model.read(batch)
        key, decoder = model.make_rng("noise"), model.decoder
        canvas, target, terms, _ = decoder.latent.observe(embedding, source, batch, key, progress)
        states, ours = decoder.stack.traced(canvas.inputs_NxTxD, canvas.mask_NxT[:, None], source)
        taught = teacher.read(batch)
        _, theirs = teacher.decoder.traced(teacher.shared, taught, batch.target_BxT)
        guidance = self.compare(ours, jax.lax.stop_gradient(theirs), target > EOS)
        return {"tokens": model.head.loss(embedding, states, target), **terms, **guidance}

    def compare(self, ours: Trace, theirs: Trace, mask_BxT: jax.Array) -> Terms:
        raise NotImplementedError


@dataclass(frozen=True)
class Hints(_Guided):
    """Li, Lin, He, Tian, Qin, Wang and Liu 2019, arXiv:1909.06708.

    The paper's thresholds and weights could not be confirmed. Departure: each hint is a mean over
    the batch's pairs or slots, not over its sentences.
    """

    states: float = 5.0  # λ
    alignment: float = 1.0  # μ
    student_similar: float = 0.1  # γ_st
    teacher_apart: float = 0.9  # γ_tr

    def _layout(self, model: Model) -> dict[str, int]:
        return super()._layout(model) | {"heads": model.decoder.stack.block.heads}

    def compare(self, ours: Trace, theirs: Trace, mask_BxT: jax.Array) -> Terms:
        pairs_BxTxT = jnp.triu(mask_BxT[:, None] & mask_BxT[..., None], 1)
        cosine, their_cosine = (_cosines(trace["states"]) for trace in (ours, theirs))
        too_close = (cosine >= self.student_similar) & (their_cosine <= self.teacher_apart)
        # Clamped before the logarithm, whose infinite slope a later mask would turn into NaN.
        penalty = jnp.where(too_close, -jnp.log1p(-jnp.minimum(cosine, 1 - 1e-4)), 0)
        divergence_BxT = _divergence(theirs["alignment"], ours["alignment"]).mean((0, 2))
        return {
            "states": Term(penalty.mean(0).sum(where=pairs_BxTxT), pairs_BxTxT.sum(), self.states),
            "alignment": Term(divergence_BxT.sum(where=mask_BxT), mask_BxT.sum(), self.alignment),
        }


@dataclass(frozen=True)
class Imitate(_Guided):
    """The learner of Wei et al. 2019, arXiv:1906.02041: each layer takes the demonstrator's action.

    Neither the weight nor the kind of target could be confirmed.
    """

    weight: float = 0.001  # λ2
    hard: bool = True  # the demonstrator's likeliest action, or else its whole distribution

    def check(self, model: Model) -> None:
        super().check(model)
        _check_acting(self, model)

    def _layout(self, model: Model) -> dict[str, int]:
        return super()._layout(model) | {
            "actions": getattr(model.decoder.stack.block, "actions", 0)
        }

    def compare(self, ours: Trace, theirs: Trace, mask_BxT: jax.Array) -> Terms:
        shown = theirs["actions"]
        wanted = shown == shown.max(-1, keepdims=True) if self.hard else jax.nn.softmax(shown)
        loss_BxT = -(wanted * jax.nn.log_softmax(ours["actions"])).sum((0, -1))
        return {"actions": Term(loss_BxT.sum(where=mask_BxT), mask_BxT.sum(), self.weight)}


@dataclass(frozen=True)
class Demonstrate(Objective):
    """Wei et al.'s demonstrator, which left alone would use only a few of its actions.

    The regulariser could not be confirmed. Departure: usage is the batch's, not a running mean.
    """

    weight: float = 0.001  # λ1

    def check(self, model: Model) -> None:
        require(type(model.decoder) is LeftToRight, "Demonstrate needs a LeftToRight decoder.")
        _check_acting(self, model)

    def __call__(
        self, model: Model, teacher: Model | None, batch: Batch, progress: jax.Array
    ) -> Terms:
        embedding, target_BxT = model.for_loss(batch), batch.target_BxT
        states, trace = model.decoder.traced(embedding, model.read(batch), target_BxT)
        logits, mask_BxT = trace["actions"], target_BxT != PAD
        usage = (jax.nn.softmax(logits) * mask_BxT[..., None]).mean((1, 2), keepdims=True)
        divergence_BxT = _divergence(jax.lax.stop_gradient(spread(logits, usage)), logits).sum(0)
        return {
            "tokens": model.head.loss(embedding, states, target_BxT),
            "usage": Term(divergence_BxT.sum(where=mask_BxT), mask_BxT.sum(), self.weight),
        }


def spread(logits: jax.Array, usage: jax.Array) -> jax.Array:
    """The logits of π² / usage: surer of itself than π, and kinder to seldom-used actions."""
    return 2 * logits - jnp.log(usage + 1e-12)


def _check_acting(objective: Objective, model: Model) -> None:
    require(
        isinstance(model.decoder.stack.block, ActingBlock)
        and isinstance(model.decoder.head, Softmax),
        f"{type(objective).__name__} needs a decoder of ActingBlocks with a Softmax head.",
    )


def _cosines(states: jax.Array) -> jax.Array:
    unit = states * jax.lax.rsqrt((states * states).sum(-1, keepdims=True) + 1e-12)
    return jnp.einsum("...sd,...td->...st", unit, unit)


def _divergence(wanted: jax.Array, logits: jax.Array) -> jax.Array:
    """KL(wanted ‖ ours) over the last axis, both given as logits."""
    log_wanted = jax.nn.log_softmax(wanted)
    return (jnp.exp(log_wanted) * (log_wanted - jax.nn.log_softmax(logits))).sum(-1)
