import dataclasses
import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import natjax
from natjax.inference.folder import ModelFolder
from natjax.inference.publishing import publish
from natjax.search.left_to_right import Greedy
from natjax.search.parallel import NoisyParallel

pytestmark = pytest.mark.xdist_group("transformer")
METRICS = {"stage": "train-0"}


@pytest.fixture
def folder(train_toy, tmp_path):
    return shutil.copytree(train_toy("transformer").folder, tmp_path / "model")


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors", "tokenizer.model"])
@pytest.mark.parametrize(
    "damage", [lambda b: b[:101], lambda b: b[:-2] + b"?" + b[-1:]], ids=["cut", "changed"]
)
def test_a_damaged_file_is_noticed(folder, name, damage):
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(natjax.UserError, match="is damaged"):
        natjax.load(folder)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 5', '"format": 99', "Upgrade natjax"),
        ('"layers": 2', '"layers": 3', "weights do not fit"),
        ('"Softmax"', '"os.system"', "not one of natjax's"),
    ],
)
def test_an_edited_description_gets_one_line(natjax_command, folder, old, new, message):
    (folder / "model.json").write_text((folder / "model.json").read_text().replace(old, new))
    result = natjax_command("translate", folder, stdin=b"a")
    assert result.code == 1 and message in result.err and "\n" not in result.err


def test_nothing_outside_the_folder_is_read(folder, tmp_path):
    (folder / "tokenizer.model").symlink_to(
        (folder / "tokenizer.model").rename(tmp_path / "outside")
    )
    with pytest.raises(natjax.UserError, match="outside the model folder"):
        natjax.load(folder)


def variants(folder):
    """A model without a teacher, and one with a teacher and other weights."""
    alone = ModelFolder.read(folder)
    params = alone.trained.params | {"embedding": -alone.trained.params["embedding"]}
    searches = {"greedy": Greedy(), "npd": NoisyParallel()}
    return alone, dataclasses.replace(
        alone, trained=alone.trained._replace(params=params), searches=searches, teacher=alone
    )


def test_publishing_stopped_at_any_rename_leaves_one_whole_model(folder, monkeypatch):
    def identity(model):
        return model.teacher is None, float(model.trained.params["embedding"][0, 0])

    for old, new in itertools.permutations(variants(folder)):
        for allowed in itertools.count():
            publish(old, METRICS, folder)
            calls = itertools.count()

            def failing(*paths, real=os.replace, calls=calls, allowed=allowed):
                if next(calls) == allowed:
                    raise KeyboardInterrupt
                real(*paths)

            with monkeypatch.context() as patch:
                patch.setattr(os, "rename", failing)
                patch.setattr(os, "replace", failing)
                try:
                    publish(new, METRICS, folder)
                    break
                except KeyboardInterrupt:
                    assert identity(ModelFolder.read(folder)) == identity(new if allowed else old)
        assert allowed > 4 and identity(ModelFolder.read(folder)) == identity(new)
        assert not [*folder.glob(".*")] and (folder / "teacher").exists() == bool(new.teacher)


def test_publishing_keeps_the_users_files_even_under_our_names(folder):
    alone, taught = variants(folder)
    publish(taught, METRICS, folder)
    (notes := folder / "teacher" / "notes.txt").write_text("mine")
    publish(taught, METRICS, folder)
    publish(alone, METRICS, folder)
    assert [*(folder / "teacher").iterdir()] == [notes]
    (folder / "teacher" / "model.json").write_text("mine")
    with pytest.raises(natjax.UserError, match="holds a teacher"):
        publish(taught, METRICS, folder)


RELEASES = {1: "408016d", 2: "59a1e8b", 3: "bd3c17c", 4: "b9fc7ad", 5: "03a1730"}
WRITE = """
import json, sys, jax, numpy as np, natjax
from pathlib import Path
from natjax.data.tokenizer import Tokenizer
from natjax.inference.decoding import Trained
from natjax.inference.folder import ModelFolder
from natjax.pipeline.runner import Run
from natjax.structs import Batch
from natjax.training.step import complete

lines, rng, ids = ["A cat sees a dog."], np.random.default_rng(0), np.ones((1, 4), int)
tokenizer = Tokenizer.learn(lines, 300)

def folder(experiment, teacher=None):
    model = experiment.model.clone(vocabulary=tokenizer.size)
    shapes = jax.eval_shape(lambda: complete(model, {}, Batch(ids, ids), 0))
    def drawn(s):
        return (np.eye(*s.shape[-2:]) if s.ndim > 1 else 1) + 0.1 * rng.normal(size=s.shape)
    params = jax.tree.map(lambda s: drawn(s).astype("f"), shapes)
    trained = Trained(model, params)
    return ModelFolder(trained, tokenizer, ("en", "de"), False, experiment.searches, teacher)

settings = ["size.block.width=16", "size.layers=1", "model.decoder.latent.prior.steps=1,1"]
experiment = Run.resolve("flowseq", settings=settings).experiment
folder(experiment, folder(experiment.teacher)).write(Path("model"))
old = natjax.load("model", precision="float32")
print(json.dumps([natjax.__file__, lines, old.translate(lines, "npd"), old.score(lines, lines)]))
"""


@pytest.mark.parametrize("number", RELEASES)
def test_a_folder_written_by_a_release_opens_and_translates_as_it_did(tmp_path, number):
    command = ["git", "archive", "--output", tmp_path / "old.tar", RELEASES[number]]
    if (
        not shutil.which("git")
        or subprocess.run(command, cwd=Path(__file__).parent.parent.parent).returncode
    ):
        pytest.skip("the release is not in this checkout's history")
    subprocess.run(["tar", "xf", "old.tar"], cwd=tmp_path, check=True)
    written = subprocess.check_output([sys.executable, "-c", WRITE], cwd=tmp_path)
    writer, lines, translations, scores = json.loads(written)
    assert Path(writer).is_relative_to(tmp_path)
    assert json.loads((tmp_path / "model" / "model.json").read_text())["format"] == number

    translator = natjax.load(tmp_path / "model", precision="float32")
    assert [*translator.folder.searches] == ["argmax", "npd", "iwd"] and translations[0]
    assert translator.translate(lines, "npd") == translations
    np.testing.assert_allclose(translator.score(lines, lines), scores, rtol=1e-4)
