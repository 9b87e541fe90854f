"""Sentence GLEU over ids (Wu et al. 2016), and how changing one token would change it.

An n-gram is compared by a 32-bit hash, so two different ones pass for equal once in 2³² times.
"""

import jax
import jax.numpy as jnp
import numpy as np

from natjax.structs import EOS

# One odd factor for each place in an n-gram, and so n from 1 to 4.
_FACTORS = np.array([0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F], np.uint32)
_ORDERS = range(1, len(_FACTORS) + 1)


def gleu(output_T: jax.Array, reference_T: jax.Array) -> jax.Array:
    """The n-grams in common, over those of the side that has more. Special ids form none."""
    matches = jnp.zeros((), int)
    for n in _ORDERS:
        (ours_T, real_T), (theirs_T, wanted_T) = _grams(output_T, n), _grams(reference_T, n)
        earlier_T = jnp.tril(ours_T[:, None] == ours_T, -1).sum(-1, where=real_T)
        allowed_T = (ours_T[:, None] == theirs_T).sum(-1, where=wanted_T)
        matches += (earlier_T < allowed_T).sum(where=real_T)
    return matches / _total(output_T, reference_T)


def gains(output_T: jax.Array, reference_T: jax.Array, choices_TxC: jax.Array) -> jax.Array:
    """[T, C]: what GLEU would gain if that token alone were that choice.

    Only the n-grams over the token change, so this takes T² work where scoring each takes T³.
    """
    t_T = jnp.arange(len(output_T))
    change_TxC = (jnp.hstack([output_T[:, None], choices_TxC]) - output_T[:, None]).astype(
        np.uint32
    )
    matches_TxC = jnp.zeros(change_TxC.shape, int)
    for n in _ORDERS:
        (ours_T, real_T), (theirs_T, wanted_T) = _grams(output_T, n), _grams(reference_T, n)
        untouched_TxT = real_T & ((t_T > t_T[:, None]) | (t_T <= t_T[:, None] - n))
        added: list[tuple[jax.Array, jax.Array]] = []
        for place in range(n):
            new_TxC = jnp.roll(ours_T, place)[:, None] + change_TxC * _FACTORS[place]
            exists_Tx1 = (jnp.roll(real_T, place) & (t_T >= place))[:, None]
            left_TxC = (
                ((new_TxC[..., None] == theirs_T) & wanted_T).astype(int)
                - ((new_TxC[..., None] == ours_T) & untouched_TxT[:, None])
            ).sum(-1) - sum(exists & (other == new_TxC) for other, exists in added)
            matches_TxC += exists_Tx1 & (left_TxC > 0)
            added.append((new_TxC, exists_Tx1))
    return (matches_TxC[:, 1:] - matches_TxC[:, :1]) / _total(output_T, reference_T)


def _grams(ids_T: jax.Array, n: int) -> tuple[jax.Array, jax.Array]:
    """The hash of the n-gram that starts at each position, and whether there is one."""
    padded, width = jnp.pad(ids_T, (0, n)).astype(np.uint32), len(ids_T)
    ids_NxT = jnp.stack([padded[place : place + width] for place in range(n)])
    return (ids_NxT * _FACTORS[:n, None]).sum(0, dtype=np.uint32), (ids_NxT > EOS).all(0)


def _total(output_T: jax.Array, reference_T: jax.Array) -> jax.Array:
    longer = jnp.maximum((output_T > EOS).sum(), (reference_T > EOS).sum())
    return jnp.maximum(jnp.maximum(longer - np.array(_ORDERS) + 1, 0).sum(), 1)
