"""N-best lists, sampling and the choice of a language."""

import json
from collections import Counter

import numpy as np
import pytest

import natjax
from natjax.data import toy

pytestmark = pytest.mark.xdist_group("transformer")
SOURCE, OTHER = "Thank you, the cat sees the book.", "The dog buys the ball."


@pytest.fixture(scope="module")
def translator(train_toy):
    return natjax.load(train_toy("transformer").folder, precision="float32")


def test_an_nbest_list_has_the_right_translations_with_the_models_scores(translator):
    search = translator.search("beam", ["length_penalty=0"])
    found, blank = translator.nbest([SOURCE, ""], 5, search)
    texts, scores = zip(*found, strict=True)
    assert len(set(texts)) == 5 and blank == [("", 0.0)]
    assert set(texts[:3]) == {tree.text() for tree in toy.translations(SOURCE, ("en", "de"))}
    np.testing.assert_allclose(scores[:3], translator.score([SOURCE] * 3, texts[:3]), rtol=1e-3)


def test_the_command_numbers_its_lists_by_line(natjax_command, train_toy):
    command = "translate", train_toy("transformer").folder, "--nbest=2"
    text = f"{SOURCE}\n\n{OTHER}".encode()
    rows = [line.split("\t") for line in natjax_command(*command, stdin=text).out.splitlines()]
    assert [row[0] for row in rows] == [*"11233"] and rows[3][2] == "Der Hund kauft den Ball."
    records = [*map(json.loads, natjax_command(*command, "--json", stdin=text).out.splitlines())]
    assert [entry["translation"] for r in records for entry in r["nbest"]] == [r[2] for r in rows]


def test_samples_follow_the_models_distribution_and_their_seed(translator):
    def draws(*settings, before=()):
        search = translator.search("sample", ["samples=256", *settings])
        record = translator.explain([*before, SOURCE], search)[-1]
        return Counter(candidate["translation"] for candidate in record["parts"][0]["candidates"])

    drawn = draws()
    texts, counts = zip(*drawn.most_common(3), strict=True)
    wanted = 256 * np.exp(translator.score([SOURCE] * 3, texts))
    assert (abs(counts - wanted) < 3 * np.sqrt(wanted)).all()
    assert draws(before=[OTHER]) == drawn != draws("seed=1")
    assert [*draws("top_k=1")] == translator.translate([SOURCE], "greedy")


def test_a_model_of_one_language_refuses_another(translator):
    assert translator.translate([OTHER], to="de") == translator.translate([OTHER])
    with pytest.raises(natjax.UserError, match="Choose from: de"):
        translator.translate([OTHER], to="fr")


@pytest.mark.slow
def test_a_model_of_two_directions_writes_the_language_asked_for(natjax_command, train_toy):
    command = "translate", train_toy("mrasp2").folder
    german = natjax_command(*command, stdin=OTHER.encode()).out
    assert german == "Der Hund kauft den Ball.\n"
    assert natjax_command(*command, "--to=en", stdin=german.encode()).out == f"{OTHER}\n"
