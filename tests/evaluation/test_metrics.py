import csv
import json

import pytest

from natjax.evaluation.metrics import paired_gain, repeated_word_rate, scores


def test_repeats_are_counted_within_a_line():
    assert repeated_word_rate(["a a a b", "b c", "", "d e"]) == 2 / 8


@pytest.mark.parametrize(
    ("language", "text", "tokenizers"),
    [
        ("zh-CN", "GPU TPU 好", ["zh"]),
        (None, "一只猫在草地上跑", ["zh"]),
        ("tgt", "猫が草の上を走る", ["ja-mecab", "char"]),
        ("kor", "고양이가 달린다", ["ko-mecab", "char"]),
        ("ru", "Кошка бежит в 北京", ["13a"]),
    ],
)
def test_the_tokenizer_follows_the_language_or_else_the_script(language, text, tokenizers):
    signature = scores([text], [[text]], language)["signature"]
    assert any(f"tok:{name}" in signature for name in tokenizers)


@pytest.mark.parametrize(
    ("pair", "system", "references", "suffix"),
    [
        ("en-de", "Online-B", "AB", "all"),
        ("en-de", "PROMT", "B", "B"),
        ("en-ru", "SRPOL", "A", "A"),
    ],
)
def test_ready_translations_get_their_official_scores(
    natjax_command, corpora, pair, system, references, suffix
):
    folder, language = corpora / "wmt22-outputs", pair[-2:]
    options = [f"--reference={folder}/{pair}.ref-{name}.{language}.gz" for name in references]
    options += [f"--translations={folder}/{pair}.hyp-{system}.{language}.gz", "--json"]
    figures = json.loads(natjax_command("evaluate", *options).out)
    rows = csv.DictReader((folder / "scores.tsv").read_text().splitlines(), delimiter="\t")
    official = {
        r["metric"]: float(r["score"]) for r in rows if (r["pair"], r["system"]) == (pair, system)
    }
    assert figures["bleu"] == pytest.approx(official[f"bleu-{suffix}"], abs=1e-9)
    if suffix == "all":
        assert figures["chrf"] == pytest.approx(official["chrf-all"], abs=1e-9)


def test_a_paired_test_tells_a_steady_gain_from_none():
    references = [f"the {i} quick dogs run over a hill" for i in range(30)]
    worse = [line.replace("run", "ran") for line in references]
    steady, none = (paired_gain(lines, worse, references, "en") for lines in (references, worse))
    assert steady["gain"] > 30 and steady["p"] < 0.01 and none == {"gain": 0, "p": 1}
