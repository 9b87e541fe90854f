import random

import pytest

from natjax import UserError
from natjax.data import toy
from natjax.data.corpus import Pairs
from natjax.data.substitution import Dictionary, induce, read_dictionary

DICTIONARY = Dictionary(
    [
        (("en", "dog"), ("de", "Hund")),
        (("en", "dog"), ("fr", "chien")),
        (("en", "a"), ("de", "ein")),
    ]
)


def variants(line, language, rate):
    rng = random.Random(0)
    return [DICTIONARY.substituted(line, language, rate, rng) for _ in range(1000)]


def test_exactly_the_words_with_entries_are_replaced_and_at_the_given_rate():
    assert set(variants("A dog runs.", "en", 0)) == {"A dog runs."}
    assert set(variants("A dog runs.", "en", 1)) == {"ein Hund runs.", "ein chien runs."}
    assert variants("dog", "en", 0.3).count("dog") == pytest.approx(700, abs=45)


def test_synonyms_reach_through_a_third_language_and_mind_their_own():
    assert set(variants("a chien", "fr", 1)) == {"a dog", "a Hund"}


def test_an_induced_dictionary_has_the_grammars_words():
    pytest.importorskip("thot")
    entries = dict(induce(Pairs.of(toy.corpus(("en", "de"), 1000).train())))
    assert {"dog": "Hund", "book": "Buch", "buys": "kauft"}.items() <= entries.items()


def test_a_dictionary_file_may_have_tabs_and_blank_lines_but_no_phrases(tmp_path):
    (path := tmp_path / "words").write_bytes("\ufeffdog\tHund\r\n\r\ncat  Katze".encode())
    assert [*read_dictionary(path)] == [("dog", "Hund"), ("cat", "Katze")]
    path.write_text("a ein\nteddy bear Teddy\n")
    with pytest.raises(UserError, match="line 2, has 3 words"):
        [*read_dictionary(path)]
