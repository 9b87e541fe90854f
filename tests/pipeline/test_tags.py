"""Alignments and trees that the user brings."""

import pytest

from natjax import UserError
from natjax.data.text import write_lines
from natjax.errors import Unavailable
from natjax.pipeline.cache import Cache
from natjax.pipeline.runner import Run


@pytest.fixture
def folder(tmp_path):
    files = {
        "train.a": ["x y", "", "y x"],
        "train.b": ["u v", "u", "v"],
        "val.a": "x",
        "val.b": "u",
    }
    for name, lines in files.items():
        write_lines(tmp_path / name, lines)
    return tmp_path


def train(name, folder):
    run = Run.resolve(name, str(folder), "a-b")
    return run.experiment.train(run.data)


def test_they_follow_the_pairs_that_are_kept_and_turn_distillation_off(folder):
    assert train("fertility", folder).distilled
    write_lines(folder / "train.a-b.align.gz", ["1-0 0-1", "", "1-0"])
    write_lines(folder / "train.b.tree", ["(S (N u) (V v))", "", "(V v)"])
    cache, found = Cache(folder), {}
    for name in ("fertility", "synst"):
        stage = train(name, folder)
        assert stage.distilled is None
        cache.build(stage.tags)
        found[name] = stage.tags.load(cache)
    assert found["fertility"][0].ids[:, 0].tolist() == [1, 0, 2, 1, 2]
    assert found["synst"][1] == ("N", "V", "S")

    before = train("synst", folder).key
    write_lines(folder / "train.b.tree", ["(S (N u) (N v))", "", "(V v)"])
    assert train("synst", folder).key != before


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("train.a-b.align", ["0-0", "0-0"], "has 2 lines but there are 3"),
        ("train.a-b.align", ["0-0", "", "0-1"], r"align, line 3: the link 0-1 does not fit"),
        ("train.align", ["0-0", "", "0-0"], r"Rename .* to train\.a-b\.align"),
    ],
)
def test_a_mistake_in_them_is_found_before_any_training(folder, name, lines, message):
    write_lines(folder / name, lines)
    with pytest.raises(UserError, match=message):
        Cache(folder).build(train("fertility", folder))
    assert not [*folder.glob("stages/train-*")]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([], r"no parser named 'b'.*train\.b\.tree.*pip install"),
        (["model.decoder.latent.chunker.spacy=absent"], "python -m spacy download absent"),
    ],
)
def test_with_no_syntax_train_gives_the_install_command(folder, settings, message):
    with pytest.raises(Unavailable, match=message):
        Run.resolve("synst", str(folder), "a-b", settings=settings).execute(
            Cache(folder), folder / "out"
        )
    assert not (folder / "stages").exists()
