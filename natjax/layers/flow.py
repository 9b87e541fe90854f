"""FlowSeq's prior: a Glow-style flow over a latent sequence (Ma et al. 2019, arXiv:1909.02480).

`Prior.to_noise` is the density direction z → ε and `Prior.from_noise` its inverse. Each returns
the log-determinant of its own direction, counts real positions only, and zeroes the padding.

A step is actnorm, an invertible multi-head linear layer and an affine coupling, as in the paper.
We depart from it in the coupling: a split is a mask, so its network sees the whole sequence with
one half zeroed, at a width of its own. All steps then have one shape, and a level compiles as a
single scanned step however many it has.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from natjax.errors import require
from natjax.layers.block import Block, rms_norm
from natjax.layers.products import dense
from natjax.spec import part
from natjax.structs import Canvas, Params, Source

# A value, and the log-determinant [N] of the map that gave it.
Mapped = tuple[jax.Array, jax.Array]


def gaussian_log_density(noise_NxTxZ: jax.Array, mask_NxT: jax.Array) -> jax.Array:
    density_NxT = -0.5 * (noise_NxTxZ**2 + math.log(2 * math.pi)).sum(-1)
    return jnp.where(mask_NxT, density_NxT, 0).sum(-1)


def _masked(u_NxTxZ: jax.Array, mask_NxT: jax.Array) -> jax.Array:
    return jnp.where(mask_NxT[..., None], u_NxTxZ, 0)


def actnorm(
    u: jax.Array, mask_NxT: jax.Array, log_scale_Z: jax.Array, bias_Z: jax.Array, inverse: bool
) -> Mapped:
    logdet_N = mask_NxT.sum(-1) * log_scale_Z.sum()
    if inverse:
        return _masked((u - bias_Z) * jnp.exp(-log_scale_Z), mask_NxT), -logdet_N
    return _masked(u * jnp.exp(log_scale_Z) + bias_Z, mask_NxT), logdet_N


def whitening(u_NxTxZ: jax.Array, mask_NxT: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The actnorm weights that give each channel mean 0 and variance 1 over real positions."""
    real = mask_NxT[..., None]
    deviation_Z = u_NxTxZ.std((0, 1), where=real) + 1e-6
    return -jnp.log(deviation_Z), -u_NxTxZ.mean((0, 1), where=real) / deviation_Z


def multi_head_linear(u: jax.Array, matrix_CxC: jax.Array, column_major: jax.Array) -> jax.Array:
    """One matrix on every head. A head's channels are adjacent, or strided if column-major."""
    size, exact = len(matrix_CxC), jax.lax.Precision.HIGHEST
    rows = jnp.einsum("xc,cd->xd", u.reshape(-1, size), matrix_CxC, precision=exact)
    strided = u.reshape(-1, size, u.shape[-1] // size)
    columns = jnp.einsum("xch,cd->xdh", strided, matrix_CxC, precision=exact)
    return jnp.where(column_major, columns.reshape(u.shape), rows.reshape(u.shape))


def changed_half(step: jax.Array | int, length: int, channels: int) -> jax.Array:
    """[T, Z]: what a step's coupling changes. Steps pair up: B given A, and then A given B."""
    t, z = jnp.indices((length, channels))
    # Three splits take turns: continuous features, alternate features, and alternate positions.
    in_b = jnp.stack([z >= channels // 2, z % 2 == 1, t % 2 == 1])[step // 2 % 3]
    return in_b ^ (step % 2 == 1)


def coupling(
    u: jax.Array,
    mask_NxT: jax.Array,
    changed_TxZ: jax.Array,
    network: Callable[[jax.Array], jax.Array],
    inverse: bool,
) -> Mapped:
    changed = changed_TxZ & mask_NxT[..., None]
    shift, raw_scale = jnp.split(network(_masked(jnp.where(changed, 0, u), mask_NxT)), 2, -1)
    log_scale = jnp.where(changed, jax.nn.log_sigmoid(raw_scale + 2), 0)
    shift, logdet_N = jnp.where(changed, shift, 0), log_scale.sum((1, 2))
    if inverse:
        return _masked((u - shift) * jnp.exp(-log_scale), mask_NxT), -logdet_N
    return _masked(u * jnp.exp(log_scale) + shift, mask_NxT), logdet_N


class _Conditions(NamedTuple):
    context_NxTxW: jax.Array
    mask_NxT: jax.Array
    source: Source | None


class Level(nn.Module):
    """The steps at one scale."""

    block: Block
    steps: int
    head_size: int

    @nn.compact
    def __call__(
        self, u: jax.Array, canvas: Canvas, source: Source | None, inverse: bool
    ) -> Mapped:
        channels, mask_NxT = u.shape[-1], canvas.mask_NxT
        shape = canvas.inputs_NxTxD.shape[-1], self.block.width
        projection = self.param("context", nn.initializers.lecun_normal(), shape)
        given = _Conditions(dense(canvas.inputs_NxTxD, projection), mask_NxT, source)
        weights = self.param("steps", self._weights, channels, source)

        # Both are taken from the current matrices, outside the loop so that they are batched.
        matrices = jnp.linalg.inv(weights["linear"]) if inverse else weights["linear"]
        logdets = jnp.linalg.slogdet(matrices)[1] * (channels // matrices.shape[-1])
        weights = weights | {"linear": matrices, "step": jnp.arange(self.steps)}
        weights["actnorm"] = self.param("actnorm", lambda _: self._whiten(weights, u, given))

        u, logdet_LxN = jax.lax.scan(
            lambda u, w: self._step(w, u, given, inverse), u, weights, reverse=inverse
        )
        return u, logdet_LxN.sum(0) + mask_NxT.sum(-1) * logdets.sum()

    @nn.nowrap
    def _weights(self, key: jax.Array, channels: int, source: Source | None) -> Params:
        keys, width = jax.random.split(key, 3), self.block.width
        source_width = None if source is None else source.memory_BxSxD.shape[-1]
        return {
            "linear": jax.random.orthogonal(keys[0], min(self.head_size, channels), (self.steps,)),
            "input": jax.random.normal(keys[1], (self.steps, channels, width)) * channels**-0.5,
            "blocks": self.block.weights(keys[2], self.steps, source_width),
            "output": jnp.zeros((self.steps, width, 2 * channels)),
            "output_bias": jnp.zeros((self.steps, 2 * channels)),
        }

    @nn.nowrap
    def _whiten(self, weights: Params, u: jax.Array, given: _Conditions) -> Params:
        """Data-dependent initialisation: each actnorm whitens what the steps before it give."""

        def step(u: jax.Array, w: Params) -> tuple[jax.Array, Params]:
            own = dict(zip(("log_scale", "bias"), whitening(u, given.mask_NxT), strict=True))
            return self._step(w | {"actnorm": own}, u, given, False)[0], own

        return jax.lax.scan(step, u, weights)[1]

    @nn.nowrap
    def _step(self, w: Params, u: jax.Array, given: _Conditions, inverse: bool) -> Mapped:
        mask_NxT, changed_TxZ = given.mask_NxT, changed_half(w["step"], *u.shape[1:])

        def network(kept: jax.Array) -> jax.Array:
            x = dense(kept, w["input"]) + given.context_NxTxW
            x = self.block(w["blocks"], x, mask_NxT[:, None], given.source)
            return dense(rms_norm(x, 1.0), w["output"]) + w["output_bias"]

        layers: list[Callable[[jax.Array], Mapped]] = [
            lambda u: actnorm(
                u, mask_NxT, w["actnorm"]["log_scale"], w["actnorm"]["bias"], inverse
            ),
            lambda u: (multi_head_linear(u, w["linear"], w["step"] % 2 == 1), jnp.zeros(())),
            lambda u: coupling(u, mask_NxT, changed_TxZ, network, inverse),
        ]
        logdet_N = jnp.zeros(len(u), u.dtype)
        for layer in reversed(layers) if inverse else layers:
            u, logdet = layer(u)
            logdet_N += logdet
        return u, logdet_N


def _squeeze(x_NxTxZ: jax.Array) -> jax.Array:
    """Join positions 2t and 2t + 1."""
    return x_NxTxZ.reshape(len(x_NxTxZ), -1, 2 * x_NxTxZ.shape[-1])


def _unsqueeze(x_NxTxZ: jax.Array) -> jax.Array:
    return x_NxTxZ.reshape(len(x_NxTxZ), -1, x_NxTxZ.shape[-1] // 2)


@part
class Prior(nn.Module):
    """The multi-scale flow. The canvas's inputs condition it, and its mask gives the lengths.

    After each level but the last, half the channels are final and the other half are squeezed
    to half the length, so lengths must be multiples of `multiple`.
    """

    block: Block  # each coupling's network
    steps: tuple[int, ...]  # for each level, finest first
    head_size: int = 32
    reads_source: bool = True  # whether couplings attend to the source themselves

    def __post_init__(self) -> None:
        positive = bool(self.steps) and min(self.steps) > 0
        require(positive, f"Prior.steps needs a count above 0 for each level, not {self.steps}.")
        super().__post_init__()

    def setup(self) -> None:
        self.levels = [Level(self.block, steps, self.head_size) for steps in self.steps]

    @property
    def multiple(self) -> int:
        return 2 ** (len(self.steps) - 1)

    def log_density(self, z_NxTxZ: jax.Array, canvas: Canvas, source: Source) -> jax.Array:
        noise, logdet_N = self.to_noise(z_NxTxZ, canvas, source)
        return gaussian_log_density(noise, canvas.mask_NxT) + logdet_N

    def to_noise(self, z_NxTxZ: jax.Array, canvas: Canvas, source: Source) -> Mapped:
        return self._from_level(0, z_NxTxZ, canvas, source, False)

    def from_noise(self, noise_NxTxZ: jax.Array, canvas: Canvas, source: Source) -> Mapped:
        return self._from_level(0, noise_NxTxZ, canvas, source, True)

    def _from_level(
        self, index: int, u: jax.Array, canvas: Canvas, source: Source, inverse: bool
    ) -> Mapped:
        def this(u: jax.Array) -> Mapped:
            return self.levels[index](u, canvas, source if self.reads_source else None, inverse)

        def coarser(u: jax.Array) -> Mapped:
            going, final = jnp.split(u, 2, -1)
            halved = Canvas(_squeeze(canvas.inputs_NxTxD), canvas.mask_NxT[:, ::2])
            going, logdet_N = self._from_level(index + 1, _squeeze(going), halved, source, inverse)
            return jnp.concatenate([_unsqueeze(going), final], -1), logdet_N

        if index == len(self.steps) - 1:
            return this(u)
        first, second = (coarser, this) if inverse else (this, coarser)
        u, first_N = first(u)
        u, second_N = second(u)
        return u, first_N + second_N
