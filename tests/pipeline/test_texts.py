"""The pairs that a model trains on, where they are not the corpus's own in pieces."""

from collections import Counter

import pytest

from natjax import UserError
from natjax.data.text import write_lines
from natjax.pipeline.cache import Cache
from natjax.pipeline.runner import Run
from natjax.structs import BOS

NUMBERS = {"en": "one two three", "de": "eins zwei drei", "fr": "un deux trois"}


@pytest.fixture
def pairs(tmp_path):
    """An experiment's examples on a corpus of three words, as (language, source, target)."""
    for language, words in NUMBERS.items():
        write_lines(tmp_path / f"train.{language}", words.split())
        write_lines(tmp_path / f"val.{language}", [words])

    def build(name, *settings, pair="de-en", of_teacher=False):
        run, cache = Run.resolve(name, str(tmp_path), pair, settings=settings), Cache(tmp_path)
        stage = (run.experiment.teacher if of_teacher else run.experiment).train(run.data).texts
        cache.build(stage)
        _, tokenizer, sources, targets = stage.load(cache)
        languages = {token: name for name, token in tokenizer.languages.items()}
        return [
            (
                languages.get(sources[i][0]),
                *tokenizer.decode([sources[i], targets[i]]),
                sources[i].count(BOS),
            )
            for i in range(len(sources))
        ]

    return build


def test_each_pair_is_trained_in_both_directions_and_the_tested_one_not_at_all(pairs):
    found = pairs("mrasp", "text.pairs=en-de,en-fr", "text.substitution=0", pair="de-fr")
    assert len(found) == 12
    assert {row[:3] for row in found if "one" in row} == {
        ("de", "one", "eins"),
        ("en", "eins", "one"),
        ("fr", "one", "un"),
        ("en", "un", "one"),
    }
    with pytest.raises(UserError, match="do not cover --pair de-fr"):
        pairs("mrasp", "text.pairs=en-de", pair="de-fr")


def test_the_users_dictionary_adds_substituted_sources_with_the_same_targets(pairs, tmp_path):
    write_lines(tmp_path / "dictionary.en-de.txt", ["one Uno"])
    plain = Counter(pairs("mrasp", "text.substitution=0"))
    added = Counter(pairs("mrasp2", "text.substitution=1", "text.monolingual=1")) - plain
    assert [row[:3] for row in added] == [("de", "Uno", "eins"), ("en", "Uno", "one")]


def test_instances_end_with_their_document_or_at_the_limit(pairs, tmp_path):
    write_lines(
        tmp_path / "mono.de", ["eins", "zwei", " ", "drei", NUMBERS["de"], "", *["eins"] * 7]
    )
    found = pairs(
        "mbart", "teacher.denoising.longest=9", "teacher.denoising.alpha=1", of_teacher=True
    )
    assert [(row[2], row[3]) for row in found if row[0] == "de"] == [
        ("eins zwei", 1),
        ("drei", 0),
        ("eins eins eins eins", 3),
        ("eins eins eins", 2),
    ]
    assert [row[2] for row in found if row[0] == "en"] == NUMBERS["en"].split()


def test_validation_and_test_lines_stay_out_of_added_text(pairs, tmp_path):
    for language, lines in [("de", ["", "vier"]), ("en", ["", "four"]), ("fr", ["", "x"])]:
        write_lines(tmp_path / f"test.{language}", lines)
    write_lines(tmp_path / "mono.de", ["eins", "vier ", "", "zwei"])
    found = pairs("mbart", "teacher.denoising.alpha=1", of_teacher=True)
    assert [row[2] for row in found if row[0] == "de"] == ["eins", "zwei"]
    (other := tmp_path / "other").mkdir()
    write_lines(other / "train.en", ["four", "five"])
    write_lines(other / "train.fr", ["quatre", "cinq"])
    found = pairs("mrasp", f"text.pairs=en-de,en-fr={other}", "text.substitution=0")
    assert [row[2] for row in found if row[0] == "fr"] == ["cinq"]


def test_the_smaller_language_is_drawn_more_often_than_its_share(pairs, tmp_path):
    write_lines(tmp_path / "mono.de", ["eins", ""] * 3200)
    write_lines(tmp_path / "mono.en", ["four", ""] * 200)
    counts = Counter(row[0] for row in pairs("mbart", of_teacher=True))
    assert counts["de"] / counts["en"] == pytest.approx(16**0.7, rel=0.05)


def test_passages_join_consecutive_pairs_within_a_document(pairs, tmp_path):
    for language in ("de", "en"):
        write_lines(
            tmp_path / f"train.{language}", [f"{language}{i}" * (i % 6 > 0) for i in range(60)]
        )
    found = pairs("mbart", "text.passage=4")
    numbers = [[int(word[2:]) for word in row[1].split()] for row in found]
    assert [n for row in numbers for n in row] == [i for i in range(60) if i % 6]
    assert all(row[0] // 6 == row[-1] // 6 for row in numbers) and {*map(len, numbers)} == {
        1,
        2,
        3,
        4,
    }
    assert all(row[2] == row[1].replace("de", "en") for row in found)


def test_outside_translations_replace_the_teachers_line_by_line(pairs, tmp_path):
    write_lines(tmp_path / "train.de", ["eins", "", "zwei", "drei"])
    write_lines(tmp_path / "train.en", ["one", "none", "two", "three"])
    write_lines(tmp_path / "train.de-en.distilled", ["1", "0", "", "3"])
    assert [row[1:3] for row in pairs("fast")] == [("eins", "1"), ("zwei", "two"), ("drei", "3")]
    assert [row[2] for row in pairs("transformer")] == NUMBERS["en"].split()
    write_lines(tmp_path / "train.de-en.distilled", ["1"])
    with pytest.raises(UserError, match="has 1 lines but there are 4"):
        pairs("fast")


@pytest.mark.parametrize("name", ["suffix", "mrasp"])
def test_a_model_that_does_not_fit_its_text_is_refused(pairs, name):
    with pytest.raises(UserError, match="does not fit the text"):
        pairs(name, "text=none")
