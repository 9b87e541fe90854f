"""The records that parts hand to each other.

Array names end in their shape: B sentences, K candidates, N = B·K rows (a sentence's candidates
are adjacent), S source, T target, D width, H heads, Z latent channels, V vocabulary,
C classes or columns, M chunks, L slots.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

PAD, UNK, BOS, EOS = range(4)
# Unknown characters are spelled in bytes, so no text has UNK and its id is free: no model has both.
BLANK = MASK = UNK
# Stands in for log 0: -inf would turn a fully masked row into NaN.
IMPOSSIBLE = -1e9

Params = dict[str, Any]


class Batch(NamedTuple):
    """Token ids: each row ends in EOS and is padded on the right. A row may be all padding."""

    source_BxS: Any
    target_BxT: Any
    tags_BxTxC: Any = None  # what the latent's tagger says of each target token
    context: Any = None  # BERT's reading of the source, as a `Source`


class Facts(NamedTuple):
    """What a model takes from its training corpus before its weights are made."""

    labels: tuple[str, ...]  # that its tagger found
    difference: int  # in length, which nearly every pair stays within
    ratio: float = 1.0  # of a target's length to its source's, which 99% stay within
    suffixes: int = 0  # that its tokenizer tells apart
    languages: tuple[str, ...] = ()  # of its targets
    bert_width: int = 0


class Source(NamedTuple):
    """An encoded source. It is never repeated for candidates: attention shares it among them."""

    ids_BxS: jax.Array
    memory_BxSxD: jax.Array
    context: Any = None  # a second memory, itself a `Source`: BERT's
    language_B: jax.Array | None = None  # the token of the language to write
    pooled_BxS: jax.Array | None = None  # the memory's mask, where it has fewer states than ids

    @property
    def mask_BxS(self) -> jax.Array:
        return self.ids_BxS != PAD if self.pooled_BxS is None else self.pooled_BxS

    @property
    def length_B(self) -> jax.Array:
        return (self.ids_BxS != PAD).sum(-1)

    def keys(self, key: jax.Array) -> jax.Array:
        """A random key per sentence, from its text alone, so that neighbours change nothing."""
        powers_S = jnp.cumprod(jnp.full(self.ids_BxS.shape[1], 1_000_003, jnp.uint32))
        checksum_B = (self.ids_BxS.astype(jnp.uint32) * powers_S).sum(-1, dtype=jnp.uint32)
        return jax.vmap(jax.random.fold_in, (None, 0))(key, checksum_B)


class Term(NamedTuple):
    """One named part of the loss, which is the sum of weight · total / count over the terms."""

    total: jax.Array
    tokens: jax.Array
    weight: jax.Array | float = 1.0


Terms = dict[str, Term]


class Canvas(NamedTuple):
    """A parallel decoder's input: a vector for each slot that it is to fill."""

    inputs_NxTxD: jax.Array
    mask_NxT: jax.Array
    # Where only some slots are tokens: the slot of each token in turn, and then -1.
    slot_NxT: jax.Array | None = None

    @property
    def written_NxT(self) -> jax.Array:
        return self.mask_NxT if self.slot_NxT is None else self.slot_NxT >= 0

    def at_tokens(self, states_NxTxD: jax.Array) -> jax.Array:
        """From a state for each slot, one for each token."""
        if self.slot_NxT is None:
            return states_NxTxD
        return jnp.take_along_axis(states_NxTxD, self.slot_NxT[..., None], 1)


class Plan(NamedTuple):
    """The candidate lengths that a latent proposes, best first."""

    length_BxK: jax.Array
    log_prob_BxK: jax.Array
    choice_BxKxC: Any = None  # what the lengths follow from, such as fertilities

    @property
    def choice_NxC(self) -> jax.Array:
        return self.choice_BxKxC.reshape(self.length_BxK.size, -1)


class Output(NamedTuple):
    """A decoder's states in training, the tokens they should predict, and its own loss terms."""

    states_BxTxD: jax.Array
    target_BxT: jax.Array
    terms: Terms
    mask_BxT: jax.Array  # the real states


class Hypotheses(NamedTuple):
    """Candidate translations, each ending in EOS and then padding. A higher score is better."""

    tokens_BxKxT: jax.Array
    score_BxK: jax.Array
    origin_BxKxT: jax.Array | None = None  # the pass, round or slot that wrote each token


class Shared(NamedTuple):
    """The part of a search's state that a sentence's beams have in common. It is not reordered."""

    arrays: Any


def length_mask(length_N: jax.Array, width: int) -> jax.Array:
    return jnp.arange(width) < length_N[..., None]


def closed(tokens: jax.Array, kept: jax.Array, origin: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The kept tokens, then EOS and padding, one wider than before; and their origins."""
    wider = [(0, 0)] * (tokens.ndim - 1) + [(0, 1)]
    order = jnp.argsort(~jnp.pad(kept, wider), stable=True)
    tokens, origin = (
        jnp.take_along_axis(jnp.pad(jnp.where(kept, array, 0), wider), order, -1)
        for array in (tokens, origin)
    )
    is_end = jnp.arange(tokens.shape[-1]) == kept.sum(-1, keepdims=True)
    return jnp.where(is_end, EOS, tokens), origin


def highest(scores: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """`top_k` of a long axis. On a CPU only a maximum is vectorised, so it finds the runs first."""
    *rows, columns = scores.shape
    run = max(size for size in range(1, 129) if columns % size == 0)
    if not 0 < run * count < columns:
        return jax.lax.top_k(scores, count)
    runs = scores.reshape(*rows, -1, run)
    best = jax.lax.top_k(runs.max(-1), count)[1]
    among = jnp.take_along_axis(runs, best[..., None], -2, mode="promise_in_bounds")
    values, places = jax.lax.top_k(among.reshape(*rows, -1), count)
    return values, jnp.take_along_axis(best, places // run, -1) * run + places % run


def differs_from_last(tokens: jax.Array) -> jax.Array:
    """False wherever a token repeats the one before it."""
    return jnp.diff(tokens, prepend=-1) != 0


def round_up(value: Any, multiple: int) -> Any:
    return -(-value // multiple) * multiple


def for_candidates(array_B: jax.Array, rows: int) -> jax.Array:
    """Repeat each sentence's entry once for each of its candidates."""
    return jnp.repeat(array_B, rows // array_B.shape[0], axis=0)
