import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from natjax import UserError
from natjax.data.alignment import UNLINKED, Aligner, completed
from natjax.data.rows import Rows
from natjax.data.tagger import Encoded
from natjax.data.text import read_lines
from natjax.structs import EOS


def test_it_finds_a_hidden_dictionary_from_a_sample_and_aligns_every_pair():
    rng = np.random.default_rng(0)
    sources = [rng.permutation(np.arange(4, 24))[:5] for _ in range(400)]
    order = [1, 0, 2, 2, 4]
    text = Encoded(
        None,
        None,
        *(
            Rows.of([[*row, EOS] for row in side])
            for side in (sources, [s[order] + 100 for s in sources])
        ),
    )
    links = [tags[:, 0].tolist() for tags in Aligner(cells=36 * 200).make(text, {})]
    assert links == [[*order, 5]] * 400


@given(st.lists(st.integers(UNLINKED, 4), min_size=1))
def test_every_token_gets_one_link_and_keeps_any_that_it_had(links):
    *words, end = completed(np.array(links), 5)[:, 0]
    assert end == 5 and all(
        0 <= new < 5 and old in (new, UNLINKED) for old, new in zip(links, words, strict=True)
    )


def test_links_between_words_are_spread_over_their_pieces():
    source, target = [" Ein", " Haus", "tier"], [" A", " small", " p", "e", "t", "!"]
    assert Aligner().read("1-2  0-0\t", source, target, {})[:, 0].tolist() == [0, 1, 1, 1, 2, 2, 3]


@pytest.mark.parametrize(("line", "message"), [("1-1 2-2", "count from 0"), ("0:0", "not a link")])
def test_links_that_do_not_fit_are_explained(line, message):
    with pytest.raises(UserError, match=message):
        Aligner().read(line, [" a", " b"], [" c", " d"], {})


def test_the_alignment_error_rate_on_europarl(corpora):
    def pairs(name, words):
        sides = [read_lines(corpora / name.format(language)) for language in ("de", "en")]
        return [[words(line.lower()) for line in pair] for pair in zip(*sides, strict=True)]

    test = pairs("align-de-en/test.{}", str.split)
    train = pairs("europarl-de-en/train.{}.gz", re.compile(r"\w+|[^\w\s]").findall)
    found = {
        (n, i + 1, j + 1)
        for n, links in enumerate(Aligner().links(train + test, test))
        for j, i in enumerate(links)
        if i != UNLINKED
    }
    gold = read_lines(corpora / "align-de-en" / "test.gold")
    sure, possible = (
        {
            (n, int(i), int(j))
            for n, line in enumerate(gold)
            for i, j in re.findall(rf"(\d+){mark}(\d+)", line)
        }
        for mark in ("-", "[-p]")
    )
    assert 1 - (len(found & sure) + len(found & possible)) / (len(found) + len(sure)) <= 0.37
