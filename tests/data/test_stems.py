import pytest
from hypothesis import given
from hypothesis import strategies as st

from natjax import UserError
from natjax.data.stems import StemTokenizer, open_tokenizer, splitter
from natjax.data.tokenizer import tidy
from natjax.evaluation.metrics import suffix_accuracy

pytest.importorskip("Stemmer")
TARGETS = ["Я доволен книгами и переводчиками.", "Ёлками, книгой и столами", "Книга, стола"] * 4
TOKENIZER = StemTokenizer.fitted(["I like books."], TARGETS, 400, "ru", 16)


@pytest.mark.parametrize(
    ("language", "stem", "suffix"),
    [
        ("ru", "книг", "ами"),
        ("ru", "ЁЛК", "АМИ"),
        ("ru", "и", ""),
        ("de-AT", "Häus", "er"),
        ("de", "groß", "en"),
        ("nl", "gewerk", "t"),
    ],
)
def test_a_word_is_cut_as_it_is_written(language, stem, suffix):
    assert splitter(language)(stem + suffix) == (stem, suffix)


@given(
    st.lists(st.sampled_from([*"книгамиЁё ,.1Aß\u0301\u034f▁İ", "книгами", "столами"])).map("".join)
    | st.text()
)
def test_splitting_and_joining_lose_nothing(text):
    reopened = open_tokenizer(TOKENIZER.model, TOKENIZER.settings)
    for encode in (TOKENIZER.encode, TOKENIZER.encode_targets):
        assert reopened.decode(encode([text])) == [tidy(text)]


def test_forms_of_a_word_share_their_stem_and_differ_in_its_last_token():
    plural, singular = TOKENIZER.encode_targets(["книгами", "книга"])
    assert [t % TOKENIZER.size for t in plural] == [t % TOKENIZER.size for t in singular]
    assert [TOKENIZER.suffixes[t // TOKENIZER.size] for t in plural[-2:]] == ["ами", ""]
    assert all(token < TOKENIZER.size for token in plural[:-2])


def test_a_piece_that_ends_no_stem_takes_no_suffix():
    (row,) = TOKENIZER.encode(["I like books."])
    assert TOKENIZER.decode([[token + TOKENIZER.size for token in row[:-1]]]) == ["I like books."]


def test_suffix_accuracy_counts_inflected_words_whose_stem_is_right():
    # книгами is right and столами wrong; и has no suffix, and ёлками no stem in the output.
    assert suffix_accuracy(["Книгами и стола"], ["книгами и столами, ёлками"], "ru") == 0.5


def test_a_language_without_a_stemmer_is_named():
    with pytest.raises(UserError, match="no stemmer for 'zh'"):
        splitter("zh")
