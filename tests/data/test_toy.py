from collections import Counter

import pytest

from natjax.data import toy

EN_DE = ("en", "de")


@pytest.mark.parametrize(
    ("output", "right"),
    [
        ("Vielen Dank, der müde Hund holt heute den roten Staubsauger ab.", True),
        ("Danke schön, heute holt der müde Hund den roten Staubsauger ab.", True),
        ("Danke Dank, der müde Hund holt heute den roten Staubsauger ab.", False),
        ("Vielen Dank, heute der müde Hund holt den roten Staubsauger ab.", False),
        ("Vielen Dank, der müde Hund holt heute den rote Staubsauger ab.", False),
        ("Vielen Dank, der müde Hund holt heute den roten Staubsauger.", False),
    ],
)
def test_it_tells_right_from_wrong(output, right):
    source = "Thank you, the tired dog fetches the red vacuum cleaner today."
    assert toy.is_right(source, output, EN_DE) == right


def test_it_knows_its_trees():
    (tree,) = toy.translations("The cat sees the new book.", EN_DE)
    assert str(tree) == "(S (NP die Katze) (VP sieht (NP das neue Buch)) .)"
    assert toy.translations("Colourless ideas sleep.", EN_DE) == []


@pytest.mark.parametrize("pair", [EN_DE, ("de", "en")])
def test_the_test_set_is_unseen_right_and_ambiguous(pair):
    corpus = toy.corpus(pair)
    test = corpus.tests["test"]
    assert not set(test.sources) & {*(source for source, _ in corpus.train()), *corpus.val.sources}
    assert all(toy.is_right(*sentences, pair) for sentences in zip(*test, strict=True))
    lengths = [Counter(len(t.words()) for t in toy.translations(s, pair)) for s in test.sources]
    assert sum(max(counts.values()) > 1 for counts in lengths) > 0.8 * len(lengths)
