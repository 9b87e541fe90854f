"""mBART's noise (Liu et al. 2020, arXiv:2001.08210): sentences permuted, and spans masked."""

import math
from dataclasses import dataclass

import numpy as np

from natjax.data.batching import Feed
from natjax.data.rows import Rows
from natjax.errors import require_fraction, require_positive
from natjax.structs import BOS, EOS, MASK, PAD, Batch


@dataclass(frozen=True)
class Denoising:
    """Departure: no token closes a sentence within an instance, as none does in users' passages."""

    rate: float = 0.35  # of the words, that spans cover
    span: float = 3.5  # the mean of their Poisson lengths
    longest: int = 512  # instance, in pieces
    alpha: float = 0.7  # a language is drawn as often as its share of the text to this power

    def __post_init__(self) -> None:
        require_fraction(self, "rate")
        require_positive(self, "span", "longest", "alpha")

    def spans(self, words: int, rng: np.random.Generator) -> list[int]:
        """Lengths that add up to `rate` of the words."""
        lengths, left = [], math.ceil(self.rate * words)
        while left:
            lengths.append(min(int(rng.poisson(self.span)), left))
            left -= lengths[-1]
        return lengths

    def __call__(
        self, instance: np.ndarray, starts_word_V: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """`instance` has BOS between its sentences. Its language token and EOS stay as they are."""
        body = instance[1:-1]
        if len(breaks := np.flatnonzero(body == BOS)):
            sentences = np.split(body, breaks)
            body = np.concatenate([sentences[i] for i in rng.permutation(len(sentences))])
            body = body[body != BOS]
        is_start = starts_word_V[body]
        is_start[:1] = True
        word, words = is_start.cumsum() - 1, int(is_start.sum())
        lengths = self.spans(words, rng)
        spans = [length for length in lengths if length]
        is_masked, is_dropped = np.zeros((2, words), bool)
        for first, length in zip(rng.permutation(words), spans, strict=False):
            is_masked[first], is_dropped[first + 1 : first + length] = True, True
        kept = ~is_dropped[word] & (is_start | ~is_masked[word])
        firsts, body = is_start[kept], np.where(is_masked[word], MASK, body)[kept]
        if empty := len(lengths) - len(spans):
            body = np.insert(body, rng.choice(np.flatnonzero([*firsts, True]), empty), MASK)
        return np.concatenate([instance[:1], body, [EOS]])


@dataclass(frozen=True)
class Noising(Feed):
    """New noise in every epoch, and the same on any number of hosts."""

    noise: Denoising
    starts_word_V: np.ndarray
    seed: int

    def widths(self, sources: Rows) -> np.ndarray:
        return sources.lengths + 1

    def __call__(self, batch: Batch, indices: np.ndarray, epoch: int) -> Batch:
        noised_BxS = np.zeros_like(batch.source_BxS)
        for row, clean, index in zip(noised_BxS, batch.source_BxS, indices, strict=False):
            rng = np.random.default_rng([self.seed, epoch, index])
            # Only several empty spans can outgrow a row.
            ids = self.noise(clean[clean != PAD], self.starts_word_V, rng)[:-1][: len(row) - 1]
            row[: len(ids) + 1] = *ids, EOS
        return batch._replace(source_BxS=noised_BxS)
