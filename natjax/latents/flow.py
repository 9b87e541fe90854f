"""FlowSeq's latent: a continuous sequence z (Ma, Zhou, Li, Neubig, Hovy 2019, arXiv:1909.02480).

p(y|x) = p(T|x) ∫ p(z|x) Π_t p(y_t|z,x) dz, trained on the ELBO with a Gaussian posterior
q(z|y,x) and a flow for the prior p(z|x).

Departures: z has its own number of channels and is projected onto the decoder's slots; posterior,
prior and decoder all start from the slots that `Length` gives, so a draft is shared among them;
and z may be longer than the target by less than the prior's multiple, so that any length is legal.
"""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from natjax.errors import require, require_fraction, require_positive
from natjax.latents.base import Inferred, Latent, noise_by_position
from natjax.latents.length import Length
from natjax.layers.embedding import Embedding
from natjax.layers.flow import Prior, gaussian_log_density
from natjax.layers.transformer import Stack
from natjax.spec import part
from natjax.structs import Canvas, Facts, Plan, Source, Term, for_candidates, length_mask, round_up


@part
class Posterior(nn.Module):
    """q(z|y,x): independent Gaussians, whose zeroed heads make it N(0, I) at first."""

    stack: Stack
    token_dropout: float = 0.2

    def __post_init__(self) -> None:
        require_fraction(self, "token_dropout")
        super().__post_init__()

    @nn.compact
    def __call__(
        self, tokens_NxTxD: jax.Array, slots: Canvas, source: Source, channels: int
    ) -> tuple[jax.Array, jax.Array]:
        """The mean and the log-variance."""
        # Without whole tokens dropped, z_t would be a code for y_t alone and carry no context.
        dropout = nn.Dropout(self.token_dropout, broadcast_dims=(2,))
        inputs = (
            dropout(tokens_NxTxD, deterministic=not self.has_rng("dropout")) + slots.inputs_NxTxD
        )
        states = self.stack(inputs, slots.mask_NxT[:, None], source)
        mean, log_variance = (
            nn.Dense(channels, kernel_init=nn.initializers.zeros, name=name)(states)
            for name in ("mean", "log_variance")
        )
        return mean, log_variance


@part
class Flow(Latent):
    """With no `prior` this is the auto-encoder of the first phase: z is the posterior's mean."""

    length: Length
    posterior: Posterior
    prior: Prior | None
    channels: int
    auto_encoding: float = 0.05  # share of the run
    annealing: float = 0.2  # share of the rest over which the KL term's weight rises from 0
    kl_weight: float = 1.0  # and where it ends

    def __post_init__(self) -> None:
        require_positive(self, "channels", "annealing", "kl_weight")
        require_fraction(self, "auto_encoding")
        size = min(self.prior.head_size, self.channels) if self.prior else 1
        require(
            size > 0 and self.channels % math.lcm(size, 2) == 0,
            f"Flow.channels ({self.channels}) must be even and a multiple of Prior.head_size.",
        )
        super().__post_init__()

    @nn.nowrap
    def warm_up(self) -> tuple[Latent, float] | None:
        require(self.prior is not None, "Flow.prior cannot be none: it is what translates.")
        return self.clone(prior=None), self.auto_encoding

    @nn.nowrap
    def fitted(self, facts: Facts) -> Latent:
        return self.clone(length=self.length.fitted(facts))

    @property
    def width_multiple(self) -> int:
        return math.lcm(self.length.multiple, self.prior.multiple if self.prior else 1)

    def propose(self, source: Source, count: int) -> Plan:
        return self.length.propose(source, count)

    def infer(
        self,
        embedding: Embedding,
        source: Source,
        target_NxT: jax.Array,
        key: jax.Array,
        progress: jax.Array | float,
    ) -> Inferred:
        slots, target_NxT, terms, log_length_N = self.length.infer(
            embedding, source, target_NxT, key, progress
        )
        mean, log_variance = self.posterior(
            embedding.tokens(target_NxT), slots, source, self.channels
        )
        if self.prior is None:
            return Inferred(self._written(slots, mean), target_NxT, terms, log_length_N)

        span = self._span(slots)
        noise = self._noise(for_candidates(source.keys(key), len(mean)), mean.shape[1])
        z_NxTxZ = mean + jnp.exp(log_variance / 2) * noise
        log_q_N = gaussian_log_density(noise, span.mask_NxT)
        log_q_N -= (log_variance.sum(-1) * span.mask_NxT).sum(-1) / 2
        kl_N = log_q_N - self.prior.log_density(z_NxTxZ, span, source)
        beta = self.kl_weight * jnp.minimum(progress / self.annealing, 1)
        terms |= {"kl": Term(kl_N.sum(), slots.mask_NxT.sum(), beta)}
        return Inferred(self._written(slots, z_NxTxZ), target_NxT, terms, log_length_N - kl_N)

    def expand(
        self,
        embedding: Embedding,
        source: Source,
        plan: Plan,
        width: int,
        keys_N: jax.Array,
        spread_N: jax.Array,
    ) -> Canvas:
        assert self.prior is not None, "the auto-encoder cannot translate"
        slots = self.length.expand(embedding, source, plan, width, keys_N, spread_N)
        noise = spread_N[:, None, None] * self._noise(keys_N, width)
        return self._written(slots, self.prior.from_noise(noise, self._span(slots), source)[0])

    def _noise(self, keys_N: jax.Array, width: int) -> jax.Array:
        return noise_by_position(jax.random.normal, keys_N, width, self.channels)

    def _span(self, slots: Canvas) -> Canvas:
        """The positions that z covers."""
        length_N = round_up(slots.mask_NxT.sum(-1), self.width_multiple)
        return slots._replace(mask_NxT=length_mask(length_N, slots.mask_NxT.shape[1]))

    @nn.compact
    def _written(self, slots: Canvas, z_NxTxZ: jax.Array) -> Canvas:
        projection = nn.Dense(slots.inputs_NxTxD.shape[-1], use_bias=False, name="projection")
        return slots._replace(inputs_NxTxD=slots.inputs_NxTxD + projection(z_NxTxZ))
