"""The manual's commands and snippets, on toy models in place of the ones that it names."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import typer.main

from natjax import cli
from natjax.data.text import write_lines
from natjax.pipeline.catalogue import shipped
from natjax.reports.results_page import filled

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODEL = re.compile(r"runs/[\w{},]+-multi30k-de-en-[\w*-]+|(?<=train )my-model")
pytestmark = pytest.mark.xdist_group("transformer")


def blocks(language):
    text = "\n".join(page.read_text() for page in PAGES)
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def commands(program):
    lines = "".join(blocks("sh")).replace("\\\n", "").splitlines()
    found = (re.search(rf"(?:^|\| (?:\S*/)?){program} (.*)", line) for line in lines)
    return [" ".join(match[1].split(" #")[0].split()) for match in found if match]


@pytest.fixture
def desk(tmp_path, monkeypatch, train_toy):
    """A folder with the files that the manual speaks of. Its function swaps models in."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for folder in ("corpus", "in-domain"):
        (tmp_path / folder).mkdir()
        for language in ("cs", "de", "en", "fr"):
            write_lines(tmp_path / folder / f"train.{language}", ["a", "b"])
    write_lines(tmp_path / "news.de", ["The dog buys the ball."])
    return lambda text: MODEL.sub(str(train_toy("transformer").folder), text).replace(
        "npd", "sample"
    )


@pytest.mark.parametrize("line", commands("natjax"))
def test_a_command_runs(natjax_command, desk, line):
    """Training is only planned. What needs other hosts, a download or minutes is only parsed."""
    verb, *arguments = shlex.split(desk(line).replace("--data multi30k", "--data corpus"))
    if verb == "bench" or re.search("--coordinator|tfds:|translate many", line):
        typer.main.get_command(cli.app).commands[verb].make_context(verb, arguments)
        return
    if verb == "export":
        pytest.importorskip("ctranslate2")
    planned = ["--dry-run"] * (verb in ("train", "sweep"))
    result = natjax_command(verb, *arguments, *planned, stdin=b"The dog buys the ball.")
    assert result.code == 0, result.err
    assert result.out or Path("exported/model.bin").is_file()


@pytest.mark.parametrize("line", commands("make"))
def test_a_make_command_has_its_target_and_experiment(line):
    assert subprocess.run(["make", "-n", *shlex.split(line)], cwd=ROOT, capture_output=True).stdout
    assert set(re.findall(r"EXP=(\w+)", line)) <= {*shipped(), *shipped("sweep")}


@pytest.mark.parametrize("code", blocks("python"), ids=lambda code: code.split("\n")[0])
def test_a_snippet_runs(natjax_command, desk, code):
    if "ctranslate2" in code:
        pytest.importorskip("ctranslate2")
        natjax_command(
            *desk("export runs/a-multi30k-de-en-tiny --to ctranslate2 --out exported").split()
        )
    if "def sweep" in code:
        Path("mine.py").write_text(code)
        assert "to run  Training nat" in natjax_command("sweep", "mine.py", "--dry-run").out
        return
    *start, last = desk(code).splitlines()
    exec("\n".join(start), names := {})
    assert eval(last, names)


def test_every_link_leads_to_a_file_and_heading():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            headings = re.findall(
                r"^#+ (.*)", (page.parent / (name or page.name)).read_text(), re.M
            )
            anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in ["", *anchors], f"{page.name} links to {name}#{anchor}"


def test_the_results_page_shows_the_recorded_figures():
    page, record = ((ROOT / "docs" / f"results.{kind}").read_text() for kind in ("md", "json"))
    assert filled(page, json.loads(record)) == page
    assert [name for name in shipped() if f"`{name}`" not in page] == []
