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


def test_a_dictionary_file_may_have_blank_lines_quotes_and_with_tabs_phrases(tmp_path):
    text = '\ufeff"dog"\t"Hund"\t\r\n\r\ncat  Katze\nEis\tice cream'
    (path := tmp_path / "words").write_bytes(text.encode())
    assert read_dictionary(path) == [("dog", "Hund"), ("cat", "Katze"), ("Eis", "ice cream")]


@pytest.mark.parametrize(
    ("text", "cause"), [("a ein\nteddy bear Teddy\n", "line 2, is not a word"), ("\n", "no entry")]
)
def test_an_ambiguous_or_empty_dictionary_is_refused(tmp_path, text, cause):
    (path := tmp_path / "words").write_text(text)
    with pytest.raises(UserError, match=cause):
        read_dictionary(path)
