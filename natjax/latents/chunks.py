"""SynST's latent: a chunked parse of the target (Akoury, Krishna, Iyyer 2019, arXiv:1906.02780).

A one-layer decoder writes identifiers like NP3 from left to right. The token decoder then reads
each identifier followed by as many MASKs as its size, and fills them all at once.

Departures: spaCy's trees are of dependencies, not constituents; identifier slots are not scored,
since copying them teaches nothing; identifiers have a table of their own, so none can reach the
output; a MASK may get a copy of the source; and the parse decoder may be told how many tokens it
has covered, which one layer cannot count.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from natjax.beam import Step, beam_search, greedy_search
from natjax.data.chunking import FIRST_CHUNK, Chunker
from natjax.heads.softmax import Softmax
from natjax.latents.base import Inferred, Latent, most_tokens, noise_by_position
from natjax.latents.copy import Copy, gather
from natjax.layers.embedding import Embedding, sinusoids
from natjax.layers.transformer import Cache, Stack
from natjax.spec import part
from natjax.structs import (
    BOS,
    EOS,
    IMPOSSIBLE,
    MASK,
    PAD,
    Batch,
    Canvas,
    Facts,
    Plan,
    Source,
    for_candidates,
    length_mask,
)

_HEAD = Softmax(smoothing=0)
_REACH = 32


class _Parse(NamedTuple):
    cache: Cache
    left_N: jax.Array  # tokens that the chunks so far leave uncovered


@part
class Chunks(Latent):
    """Training fills in `labels` from the corpus's trees."""

    stack: Stack
    chunker: Chunker = Chunker()
    random_limit: bool = False  # chunk each example anew, with a limit from 1 up
    copying: Copy | None = None
    counting: bool = False
    labels: tuple[str, ...] = ()

    def setup(self) -> None:
        width = self.stack.block.width
        shape = FIRST_CHUNK + len(self.labels) * self.chunker.limit, width
        own, read = (
            self.param(name, nn.initializers.normal(width**-0.5), shape)
            for name in ("identifiers", "layout")
        )
        self.parse_table, self.layout_table = Embedding(own, own), Embedding(read, read)
        if self.counting:
            self.ahead = self.param("ahead", nn.initializers.lecun_normal(), (width, width))

    @property
    def tagger(self) -> Chunker:
        return self.chunker

    @nn.nowrap
    def fitted(self, facts: Facts) -> Latent:
        return self.clone(labels=facts.labels)

    @property
    def writes_eos(self) -> bool:
        return False

    def observe(
        self,
        embedding: Embedding,
        source: Source,
        batch: Batch,
        key: jax.Array,
        progress: jax.Array | float,
    ) -> Inferred:
        chunks_BxM = self.parsed(batch, source.keys(key))
        states = self.parse_states(source, chunks_BxM)
        terms = {"chunks": _HEAD.loss(self.parse_table, states, chunks_BxM)}
        log_prob_B = _HEAD.score(self.parse_table, states, chunks_BxM)
        return Inferred(*self._read(embedding, source, chunks_BxM, batch[1]), terms, log_prob_B)

    def parse_states(self, source: Source, chunks_NxM: jax.Array) -> jax.Array:
        """Teacher forcing."""
        previous_NxM, width = jnp.roll(chunks_NxM, 1, 1).at[:, 0].set(BOS), chunks_NxM.shape[1]
        covered_NxM = self.chunker.size(previous_NxM).cumsum(-1)
        inputs_NxMxD = self._inputs(source, previous_NxM, covered_NxM)
        inputs_NxMxD += sinusoids(width, inputs_NxMxD.shape[-1])
        return self.stack(inputs_NxMxD, jnp.tri(width, dtype=bool)[None], source)

    def _inputs(self, source: Source, previous_NxM: jax.Array, covered_NxM: jax.Array) -> jax.Array:
        inputs_NxMxD = self.parse_table.tokens(previous_NxM)
        if not self.counting:
            return inputs_NxMxD
        words_Nx1 = for_candidates(source.length_B - 1, len(previous_NxM))[:, None]
        ahead_NxM = jnp.clip(words_Nx1 - covered_NxM, -_REACH, _REACH)
        # The source's state at the same place, and how much of the source lies beyond it.
        inputs_NxMxD += gather(source.memory_BxSxD, jnp.clip(covered_NxM, 0, words_Nx1))
        return (
            inputs_NxMxD
            + (sinusoids(2 * _REACH + 1, len(self.ahead)) @ self.ahead)[ahead_NxM + _REACH]
        )

    def parsed(self, batch: Batch, keys_B: jax.Array) -> jax.Array:
        """The target's chunks, closed by EOS. Column k - 1 of the tags has those of limit k."""
        limit_B = jnp.full(len(keys_B), self.chunker.limit)
        if self.random_limit:
            drawn_B = jax.vmap(lambda key, k: jax.random.randint(key, (), 1, k + 1))(
                keys_B, limit_B
            )
            root_B = jnp.ceil(jnp.sqrt((batch.target_BxT > EOS).sum(-1))).astype(int)
            limit_B = jnp.clip(root_B, 1, drawn_B)
        starts_BxT = jnp.take_along_axis(batch.tags_BxTxC, limit_B[:, None, None] - 1, -1)[..., 0]
        return jnp.take_along_axis(starts_BxT, jnp.argsort(starts_BxT == PAD, stable=True), -1)

    def infer(
        self,
        embedding: Embedding,
        source: Source,
        target_NxT: jax.Array,
        key: jax.Array,
        progress: jax.Array | float,
    ) -> Inferred:
        """With no parser at hand, draw chunks one by one, among those that fit the target."""
        rows, width = target_NxT.shape
        start, step = self._start(source, (target_NxT > EOS).sum(-1), width)
        keys_N = for_candidates(source.keys(key), rows)
        noise = noise_by_position(jax.random.gumbel, keys_N, width, len(self.parse_table.table_VxD))

        def draw(carried: tuple[_Parse, jax.Array], t: jax.Array) -> tuple[Any, Any]:
            log_probs, state = step(*carried, t)
            log_probs = log_probs.at[:, EOS].add(jnp.where(state.left_N > 0, IMPOSSIBLE, 0))
            open_N = (carried[1] != EOS) & (carried[1] != PAD)
            chunk_N = jnp.where(open_N, (log_probs + noise[:, t]).argmax(-1), PAD)
            return (state, chunk_N), (chunk_N, jnp.where(open_N, nn.logsumexp(log_probs, -1), 0))

        drawn, log_mass = jax.lax.scan(draw, (start, jnp.full(rows, BOS, int)), jnp.arange(width))[
            1
        ]
        return Inferred(*self._read(embedding, source, drawn.T, target_NxT), {}, log_mass.sum(0))

    def propose(self, source: Source, count: int) -> Plan:
        """The likeliest parses, by greedy or beam search. A length counts slots, not tokens."""
        limit_B = jnp.where(source.length_B > 0, 2 * source.length_B + 8, 0)
        width = 2 * source.ids_BxS.shape[1] + 8
        start, step = self._start(source, jnp.repeat(most_tokens(source), count), width)
        if count == 1:
            parses = greedy_search(step, start, limit_B, width)
        else:
            parses = beam_search(step, start, limit_B, width, count, length_penalty=0)
        size_BxKxM = self.chunker.size(parses.tokens_BxKxT)
        slots_BxK = (size_BxKxM + (size_BxKxM > 0)).sum(-1)
        return Plan(slots_BxK, parses.score_BxK, parses.tokens_BxKxT)

    def expand(
        self,
        embedding: Embedding,
        source: Source,
        plan: Plan,
        width: int,
        keys_N: jax.Array,
        spread_N: jax.Array,
    ) -> Canvas:
        return self._canvas(embedding, source, plan.choice_NxC, width, width)

    def layout(self, chunks_NxM: jax.Array, slots: int) -> jax.Array:
        """Each identifier and then its MASKs, as ids [N, slots]."""
        size_NxM = self.chunker.size(chunks_NxM)
        ends_NxM = (size_NxM + (size_NxM > 0)).cumsum(-1)
        start_NxM = jnp.where(size_NxM > 0, ends_NxM - size_NxM - 1, slots)
        masks = jnp.where(length_mask(ends_NxM[:, -1], slots), MASK, PAD)
        return masks.at[jnp.arange(len(masks))[:, None], start_NxM].set(chunks_NxM, mode="drop")

    @nn.nowrap
    def explain(
        self, source: Sequence[str], output: Sequence[str], choice: Sequence[int]
    ) -> dict[str, Any]:
        chunks, start = [], 0
        for chunk in choice:
            if size := self.chunker.size(chunk):
                text = "".join(output[start : start + size]).strip()
                chunks.append([self.chunker.name(chunk, self.labels), text])
                start += size
        return {"chunks": chunks}

    @nn.nowrap
    def passes(self, choice: Sequence[int]) -> int:
        return sum(chunk != PAD for chunk in choice)

    def _read(
        self, embedding: Embedding, source: Source, chunks_NxM: jax.Array, target_NxT: jax.Array
    ) -> tuple[Canvas, jax.Array]:
        """The canvas for a known target, and its tokens. The chunks end it, so EOS has no slot."""
        width = target_NxT.shape[1]
        canvas = self._canvas(embedding, source, chunks_NxM, max(2 * width - 2, width), width)
        return canvas, jnp.where(target_NxT > EOS, target_NxT, PAD)

    def _canvas(
        self, embedding: Embedding, source: Source, chunks_NxM: jax.Array, slots: int, width: int
    ) -> Canvas:
        ids_NxL = self.layout(chunks_NxM, slots)
        inputs_NxLxD, is_word = self.layout_table.tokens(ids_NxL), ids_NxL == MASK
        inputs_NxLxD += sinusoids(slots, inputs_NxLxD.shape[-1])
        length_N = is_word.sum(-1)
        if self.copying is not None:
            # An identifier gets what its first word gets.
            word_NxL = jnp.minimum(is_word.cumsum(-1) - is_word, width - 1)
            copied_NxTxD = self.copying(embedding, source, length_N, width)
            inputs_NxLxD += jnp.take_along_axis(copied_NxTxD, word_NxL[..., None], 1)
        slot_NxT = jnp.argsort(~is_word, stable=True)[:, :width]
        return Canvas(
            inputs_NxLxD, ids_NxL != PAD, jnp.where(length_mask(length_N, width), slot_NxT, -1)
        )

    def _start(self, source: Source, tokens_N: jax.Array, length: int) -> tuple[_Parse, Step]:
        """A search's state and step, for parses of at least one chunk and at most `tokens_N`."""
        table, size = self.parse_table, self.chunker.size
        empty, extend = self.stack.start(source, len(tokens_N), length)
        positions_MxD = sinusoids(length, self.stack.block.width)
        chunk_C = jnp.arange(len(table.table_VxD))

        def step(state: _Parse, previous_N: jax.Array, t: jax.Array) -> tuple[jax.Array, _Parse]:
            left_N = state.left_N - size(previous_N)
            inputs = self._inputs(source, previous_N[:, None], (tokens_N - left_N)[:, None])
            states, cache = extend(state.cache, inputs + positions_MxD[t], jnp.full(len(left_N), t))
            too_soon = (chunk_C == EOS) & (t == 0) & (left_N[:, None] > 0)
            barred = too_soon | (size(chunk_C) > left_N[:, None])
            log_probs = jnp.where(barred, IMPOSSIBLE, _HEAD.log_probs(table, states[:, 0]))
            return log_probs, _Parse(cache, left_N)

        return _Parse(empty, tokens_N), step
