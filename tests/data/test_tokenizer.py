import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from natjax.data.tokenizer import Tokenizer, tidy
from natjax.structs import EOS

TOKENIZER = Tokenizer.learn(["Ein Hund rennt.", "A dog runs."], 8000)


def test_a_small_corpus_gets_a_small_vocabulary():
    assert 260 < TOKENIZER.size < 400


@given(st.text())
@example("½ ﬁ x² Ａ\u00a0b \u200b犬 🐕 <s> </s> <unk> <0x41>")
@example("▁a b▁ ▁ c")
def test_no_character_is_lost_or_read_as_a_special_token(text):
    (ids,) = TOKENIZER.encode([text])
    assert ids[-1] == EOS and all(token > EOS for token in ids[:-1])
    assert TOKENIZER.decode([ids]) == [tidy(text)]
    assert "".join(TOKENIZER.pieces(ids)).strip(" ") == tidy(text)


def test_tidying_touches_only_white_space_and_composition():
    assert tidy(" Mu\u0308de\t\r ½\u00a0ﬁ\u2028x ") == "Müde ½\u00a0ﬁ x"


@pytest.mark.parametrize("width", [30, 3000])
def test_an_alphabet_larger_than_the_vocabulary_still_works(width):
    text = "".join(map(chr, range(0x4E00, 0x4E00 + 3000)))
    lines = [text[i : i + width] for i in range(0, 3000, width)]
    tokenizer = Tokenizer.learn(lines, 500)
    assert tokenizer.decode(tokenizer.encode(lines)) == lines
