import math
from itertools import groupby, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from natjax.data.noise import Denoising, Noising
from natjax.structs import BOS, EOS, MASK, Batch

LANGUAGE = 4
# Each word is an even piece and perhaps the odd one after it, so a piece shows its place.
STARTS = np.arange(200) % 2 == 0
seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def instance(sizes):
    words = [[10 + 2 * i, 11 + 2 * i][:size] for i, size in enumerate(sizes)]
    return words, np.array([LANGUAGE, *(piece for word in words for piece in word), EOS])


@given(st.lists(st.integers(1, 2), min_size=1, max_size=60), seeds)
def test_masks_stand_for_whole_words_and_the_rest_keeps_its_order(sizes, rng):
    words, clean = instance(sizes)
    assert (Denoising(rate=0)(clean, STARTS, rng) == clean).all()
    first, *noised, last = Denoising()(clean, STARTS, rng).tolist()
    assert (first, last) == (LANGUAGE, EOS) and MASK in noised
    kept = [[*word] for piece, word in groupby(noised, lambda piece: piece // 2) if piece]
    assert kept == [word for word in words if word in kept]
    assert 1 <= len(words) - len(kept) <= math.ceil(0.35 * len(words))


@given(st.integers(0, 500), seeds)
def test_span_lengths_add_up_to_the_budget(words, rng):
    assert sum(Denoising().spans(words, rng)) == math.ceil(0.35 * words)


def test_about_thirty_percent_of_the_words_go():
    rng, clean = np.random.default_rng(0), instance([1] * 90)[1]
    kept = [(Denoising()(clean, STARTS, rng) > LANGUAGE).sum() for _ in range(300)]
    assert 1 - np.mean(kept) / 90 == pytest.approx(0.30, abs=0.02)


def test_sentences_are_permuted_whole_and_in_every_order():
    rng, sentences = np.random.default_rng(0), [(10, 11), (12,), (14, 16)]
    clean = np.array([LANGUAGE, 10, 11, BOS, 12, BOS, 14, 16, EOS])
    found = {tuple(Denoising(rate=0)(clean, STARTS, rng)[1:-1]) for _ in range(100)}
    assert found == {sum(order, ()) for order in permutations(sentences)}


def test_noise_follows_the_epoch_and_the_instance_and_not_the_batch():
    rows = np.tile(np.pad(instance([1] * 30)[1], (0, 1)), (3, 1))

    def noised(indices, epoch):
        feed = Noising(Denoising(), STARTS, 0)
        return feed(Batch(rows, rows), np.array(indices), epoch).source_BxS.tolist()

    assert noised([5, 6], 0)[1] == noised([6], 0)[0] != noised([6], 1)[0]
    assert not any(noised([5, 6], 0)[2])
