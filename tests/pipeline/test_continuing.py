import pytest

import natjax
from natjax.data import toy
from natjax.data.text import write_lines

pytestmark = pytest.mark.xdist_group("transformer")


def test_a_model_learns_a_domains_word_and_keeps_the_rest(natjax_command, train_toy, tmp_path):
    model, text = train_toy("transformer").folder, toy.corpus(("en", "de")).val
    for split, lines in [("train", slice(20, None)), ("val", slice(20))]:
        write_lines(tmp_path / f"{split}.en", text.sources[lines])
        write_lines(tmp_path / f"{split}.de", [t.replace(".", "!") for t in text.targets[lines]])
    before = (model / "weights.safetensors").read_bytes()
    options = "--data", tmp_path, "--runs", tmp_path / "runs", "--out", tmp_path / "out"
    result = natjax_command(
        "train", model, *options, "--steps=40", "--set=schedule.learning_rate=4e-3"
    )
    assert result.code == 0, result.err
    assert natjax.load(tmp_path / "out").translate(["The cat sees the new book."]) == [
        "Die Katze sieht das neue Buch!"
    ]
    assert (model / "weights.safetensors").read_bytes() == before
    assert "and not de-en" in natjax_command("train", model, *options, "--pair=de-en").err
