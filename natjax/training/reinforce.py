"""Reinforce-NAT: fine-tuning a one-pass model on its expected GLEU.

Shao, Feng, Zhang, Meng, Chen and Zhou 2019, arXiv:1906.09444. Departures: each drawn sentence's
own reward is the baseline for its variants, which adds no bias; the loss weighs a sentence by its
length; and the length classifier goes on learning.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from natjax.errors import require, require_positive
from natjax.latents.length import Length
from natjax.models.model import Model
from natjax.structs import EOS, IMPOSSIBLE, PAD, Batch, Term, Terms, highest
from natjax.training.gleu import gains, gleu
from natjax.training.objectives import Objective


@dataclass(frozen=True)
class Reinforce(Objective):
    """Top-k traversal: at each slot, sum over the likeliest tokens and draw one of the rest."""

    top: int = 5  # k
    samples: int = 10  # n, the sentences in which each token is tried
    plain: bool = False  # REINFORCE instead, where all slots share their sentence's reward

    def __post_init__(self) -> None:
        require_positive(self, "samples")
        require(self.top >= 0, f"top must be at least 0, not {self.top}.")

    def check(self, model: Model) -> None:
        latent = getattr(model.decoder, "latent", None)
        require(
            isinstance(latent, Length)
            and hasattr(model.decoder, "states")
            and not latent.writes_eos,
            "Reinforce needs a Parallel decoder with a Length latent.",
        )

    def __call__(
        self, model: Model, teacher: Model | None, batch: Batch, progress: jax.Array
    ) -> Terms:
        embedding, source = model.for_loss(batch), model.read(batch)
        states, target_BxT, terms, _ = model.decoder(embedding, source, batch, progress)
        logits = embedding.logits(states)
        logits += 0 if embedding.share_V is None else jnp.log(embedding.share_V)
        logits = jnp.where(jnp.arange(logits.shape[-1]) > EOS, logits, IMPOSSIBLE)
        # Rewards need only tell pieces apart, which their columns do as well as their ids.
        ids_V = embedding.ids(jnp.arange(logits.shape[-1]))
        keys_B, length_B = source.keys(model.make_rng("noise")), (target_BxT > EOS).sum(-1)
        surrogate_B, reward_B = jax.vmap(self.surrogate)(
            jax.nn.log_softmax(logits), jnp.searchsorted(ids_V, target_BxT), keys_B
        )
        # The value is what was lost of the reward, and the gradient is the surrogate's.
        loss_B = 1 - reward_B - (surrogate_B - jax.lax.stop_gradient(surrogate_B))
        return terms | {"tokens": Term((loss_B * length_B).sum(), length_B.sum())}

    def surrogate(
        self, log_probs_TxV: jax.Array, reference_T: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Its gradient estimates that of the expected reward. Beside it, the mean reward drawn."""
        probs_TxV, keys = jax.lax.stop_gradient(jnp.exp(log_probs_TxV)), jax.random.split(key)
        real_T = reference_T > EOS
        drawn_TxN = jnp.where(real_T[:, None], _draw(keys[0], probs_TxV, self.samples), PAD)
        reward_N = jax.vmap(gleu, (1, None))(drawn_TxN, reference_T)
        if self.plain:
            choices_TxC, weight_TxC = drawn_TxN, reward_N / self.samples
        else:
            choices_TxC, mass_TxC = traversal(probs_TxV, self.top, keys[1])
            gains_NxTxC = jax.vmap(gains, (1, None, None))(drawn_TxN, reference_T, choices_TxC)
            weight_TxC = mass_TxC * gains_NxTxC.mean(0)
        # p ∇log p is ∇p, so one form serves the exact head and the sampled tail.
        chosen_TxC = jnp.take_along_axis(log_probs_TxV, choices_TxC, -1)
        return (weight_TxC * chosen_TxC).sum(where=real_T[:, None]), reward_N.mean()


def traversal(probs_TxV: jax.Array, top: int, key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each slot's likeliest tokens and one drawn from the rest, and the mass each stands for."""
    mass_TxK, head_TxK = highest(probs_TxV, min(top, probs_TxV.shape[-1]))
    in_head = (jnp.arange(probs_TxV.shape[-1]) == head_TxK[..., None]).any(1)
    tail_TxV = jnp.where(in_head, 0, probs_TxV)
    choices_TxC = jnp.hstack([head_TxK, _draw(key, tail_TxV, 1)])
    return choices_TxC, jnp.hstack([mass_TxK, tail_TxV.sum(-1, keepdims=True)])


def _draw(key: jax.Array, weights_TxV: jax.Array, count: int) -> jax.Array:
    """By the inverse of the cumulative sum, which needs one random number a draw and not V."""
    keys_T = jax.vmap(jax.random.fold_in, (None, 0))(key, jnp.arange(len(weights_TxV)))
    return jax.vmap(lambda key, p: jax.random.choice(key, len(p), (count,), p=p))(
        keys_T, weights_TxV
    )
