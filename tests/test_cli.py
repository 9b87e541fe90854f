import json
import subprocess
import sys
import zipfile
from pathlib import Path

import jax
import pytest
import sacrebleu

import natjax
from natjax.data.text import read_lines, write_lines

pytestmark = pytest.mark.xdist_group("transformer")

SOURCES = ["The cat sees the new book.", "The dog buys the red ball."]
TARGETS = ["Die Katze sieht das neue Buch.", "Der Hund kauft den roten Ball."]


@pytest.fixture
def model(train_toy):
    return train_toy("transformer").folder


@pytest.fixture
def files(tmp_path):
    write_lines(tmp_path / "source", SOURCES)
    write_lines(tmp_path / "target", [TARGETS[0], "Der Hund kauft den Ball."])
    return tmp_path / "source", tmp_path / "target"


def test_train_ends_with_samples_scores_and_the_next_command(natjax_command, train_toy, tmp_path):
    options = "--runs", train_toy("transformer").cache.root, "--out", tmp_path / "out"
    planned = natjax_command("train", "transformer", *options, "--dry-run").out
    assert all(line.startswith("cached") for line in planned.splitlines())
    assert not (tmp_path / "out").exists()
    result = natjax_command("train", "transformer", *options)
    for text in ("[right]", "BLEU", "toy grammar", "sentences/s", f"translate {tmp_path / 'out'}"):
        assert text in result.out


def test_out_replaces_a_model_and_nothing_else(natjax_command, train_toy, tmp_path):
    command = "train", "transformer", "--runs", train_toy("transformer").cache.root, "--out"
    out = tmp_path / "out"
    natjax_command(*command, out)
    (out / "notes.txt").write_text("mine")
    assert natjax_command(*command, out).code == 0
    assert (out / "notes.txt").read_text() == "mine"
    assert natjax.load(out).translate(SOURCES) == TARGETS

    (tmp_path / "metrics.json").write_text("mine")
    assert "from no natjax model" in natjax_command(*command, tmp_path).err
    assert (tmp_path / "metrics.json").read_text() == "mine"


def test_translate_gives_a_line_for_each_line(natjax_command, model, files):
    text = f"\ufeff{SOURCES[0]}\r\n\r\n{SOURCES[1]}".encode()
    assert natjax_command("translate", model, stdin=text).out == f"{TARGETS[0]}\n\n{TARGETS[1]}\n"
    assert natjax_command("translate", model) == (0, "", "")
    natjax_command("translate", model, "-i", files[0], "-o", files[1], "--search=greedy", "--json")
    assert [json.loads(line)["translation"] for line in read_lines(files[1])] == TARGETS


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_low_precision_translates_the_same(model, precision):
    assert natjax.load(model, precision=precision).translate(SOURCES, "greedy") == TARGETS


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="accelerators score in bfloat16")
def test_scores_are_exact_unless_int8_is_asked_for(model):
    default, exact, rounded = (
        natjax.load(model, precision=precision).score(SOURCES, TARGETS[::-1])
        for precision in (None, "float32", "int8")
    )
    assert default == exact != rounded and rounded == pytest.approx(exact, rel=0.05)


def test_score_and_evaluate(natjax_command, model, files):
    scores = natjax_command("score", model, "--source", files[0], "--target", files[1]).out
    right, wrong = map(float, scores.split())
    assert wrong < right < 0
    result = natjax_command(
        "evaluate", model, "--source", files[0], "--reference", files[1], "--json"
    )
    figures, references = json.loads(result.out), [read_lines(files[1])]
    assert figures["bleu"] == sacrebleu.corpus_bleu(TARGETS, references).score
    assert figures["chrf"] == sacrebleu.corpus_chrf(TARGETS, references).score
    assert "tok:13a" in figures["signature"] and figures["toy"] and figures["right"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train flowsek", "Did you mean 'flowseq'"),
        ("train missing.py", "not a Python file"),
        ("train flowseq --size huge", "Unknown size"),
        ("train flowseq --data nowhere", "toy, multi30k, tfds:NAME, a folder or a file"),
        ("train flowseq --pair de-fr", "en-de and de-en"),
        ("train flowseq --epochs 1 --steps 1", "not both"),
        ("train flowseq --hosts 2", "need --coordinator"),
        ("train flowseq --coordinator 127.0.0.1:1 --hosts 2 --host 2", "from 0 to N - 1"),
        ("sweep latent", "Did you mean 'latents'"),
        ("sweep latents --only flow", "Unknown entry"),
        ("sweep latents --set shedule.steps=1", "Did you mean 'schedule'"),
        ("evaluate --reference nowhere", "either MODEL and --source FILE, or --translations"),
        ("translate nowhere", "not a model folder"),
        ("translate MODEL --search npd", "Choose from: beam, greedy"),
        ("translate MODEL --set beam=2", "Did you mean 'beams'"),
        ("translate MODEL -i nowhere", "Cannot read nowhere"),
        ("translate MODEL -o nowhere/file", "Cannot write"),
        ("translate MODEL --precision int4", "Unknown precision"),
        ("export MODEL --to onnx --out nowhere", "Unknown format"),
    ],
)
def test_a_mistake_gets_one_line(natjax_command, model, arguments, message):
    result = natjax_command(*(model if word == "MODEL" else word for word in arguments.split()))
    assert (result.code, result.out) == (1, "")
    assert message in result.err and "\n" not in result.err


CUSTOM = """
from dataclasses import dataclass, replace
from natjax.experiments import transformer
from natjax.search.left_to_right import Greedy
from natjax.spec import part

@part
@dataclass(frozen=True)
class Mine(Greedy):
    pass

def experiment(data, size):
    shipped = transformer.experiment(data, size)
    return replace(shipped, searches={"greedy": Greedy(), "mine": Mine()})
"""


def test_a_custom_part_loads_only_when_its_file_is_named(natjax_command, train_toy, tmp_path):
    (code := tmp_path / "mine.py").write_text(CUSTOM)
    natjax_command(
        "train", code, "--runs", train_toy("transformer").cache.root, "--out", tmp_path / "m"
    )
    command = [sys.executable, "-m", "natjax", "translate", tmp_path / "m", "--search=mine"]
    options = {"input": SOURCES[0], "text": True, "capture_output": True}
    assert "--code FILE" in subprocess.run(command, **options).stderr
    assert subprocess.run([*command, "--code", code], **options).stdout == f"{TARGETS[0]}\n"


def test_the_wheel_holds_the_experiments(tmp_path):
    builders = pytest.importorskip("hatchling.builders.wheel")
    builder = builders.WheelBuilder(str(Path(__file__).parents[1]))
    (wheel,) = builder.build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path)
    program = "from natjax.pipeline.catalogue import *; print(find('sweep', 'latents').__file__)"
    found = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert Path(found.strip()) == tmp_path / "natjax" / "experiments" / "sweeps" / "latents.py"
    assert (tmp_path / "natjax" / "sweeps" / "page.html").is_file()


def test_version(natjax_command):
    assert natjax_command("--version").out == f"natjax {natjax.__version__}\n"


def test_list(natjax_command):
    names = [line.split()[0] for line in natjax_command("list").out.splitlines()]
    assert {"flowseq", "transformer", "latents", "toy", "tiny", "small", "base", "large"} <= set(
        names
    )
