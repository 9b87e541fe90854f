import json

import numpy as np
import pytest
import sacrebleu

import natjax
from natjax.data.text import write_lines
from natjax.evaluation import floor
from natjax.evaluation.bench import table

pytestmark = pytest.mark.xdist_group("transformer")


def test_both_engines_are_scored_on_the_outputs_that_are_timed(natjax_command, train_toy, tmp_path):
    pytest.importorskip("ctranslate2")
    model, references = train_toy("transformer").folder, ["Die Katze sieht das Buch."]
    write_lines(tmp_path / "source", ["The cat sees the new book."])
    write_lines(tmp_path / "target", references)
    files = "--source", tmp_path / "source", "--reference", tmp_path / "target"
    result = natjax_command(
        "bench", model, *files, "--repeats=1", "--batch-size=2", "--search=greedy", "--json"
    )
    report = json.loads(result.out)
    assert [system["engine"] for system in report["systems"]] == ["natjax", "ctranslate2"]
    for system in report["systems"]:
        wanted = sacrebleu.corpus_bleu(["Die Katze sieht das neue Buch."], [references]).score
        assert system["bleu"] == wanted
        assert system["passes"] == 8  # six words, the full stop and EOS
    assert f"speed-up is over {model}, greedy, in ctranslate2" in "".join(table(report))


def test_a_floor_counts_each_product_once(train_toy):
    folder = natjax.load(train_toy("transformer").folder).folder
    found = floor.work(folder, np.array([5]), np.array([7]), 1, False)
    d, f, pieces = 64, 128, folder.tokenizer.size
    by_source, by_step = 2 * (6 * d * d + 2 * d * f), 2 * (6 * d * d + 2 * d * f) + pieces * d
    assert found.operations_N == 2 * (5 * by_source + 7 * by_step)
    assert found.weights_read_N == by_source + 7 * by_step


@pytest.mark.slow
def test_random_weights_write_as_much_as_the_references(capfd, tmp_path):
    from natjax.reports.decoding import bench

    bench(
        runs=tmp_path,
        experiments="transformer",
        random_weights=True,
        sentences=4,
        bulk=4,
        repeats=1,
        as_json=True,
    )
    report = json.loads(capfd.readouterr().out)
    assert (
        all(5 < system["passes"] < 15 for system in report["systems"])
        and "Random" in report["note"]
    )
