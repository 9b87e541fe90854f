import json
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from natjax.data.text import read_lines, write_lines
from natjax.pipeline.runner import Request
from natjax.sweeps.sweep import Sweep

MARKUP = "<img src=x>&amp;$x$"
SWEEP = f"""
from dataclasses import replace
from natjax.experiments import nat, transformer
from natjax.search.left_to_right import Greedy
from natjax.search.parallel import Argmax
from natjax.sweeps.sweep import Entry

def teacher(data, size):
    return replace(transformer.experiment(data, size), searches={{"greedy": Greedy()}})

def student(data, size):
    full = nat.experiment(data, size)
    return replace(full, searches={{"argmax": Argmax()}}, teacher=teacher(data, size))

def sweep(data, size):
    return [
        Entry(teacher),
        Entry(student, ["model.decoder.stack.block.width=12"], label="misfit"),
        Entry(student, label={MARKUP!r}),
        Entry(student, seed=1),
        Entry("synst", ["model.decoder.latent.chunker.spacy=absent_model"], label="synst"),
    ]
"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self.texts.append(data)


def test_two_processes_share_a_sweep_in_which_one_entry_fails(natjax_command, micro, tmp_path):
    (tmp_path / "mine.py").write_text(SWEEP)
    val = tmp_path / "corpus" / "val.en"
    write_lines(val, [f"</td><script>{MARKUP}", *read_lines(val)[1:]])
    arguments = ["sweep", tmp_path / "mine.py", *micro, "--steps=4", "--out", tmp_path / "out"]
    planned = natjax_command(*arguments, "--dry-run").out
    assert planned.count("to run  Training") == 3 and planned.count("to run  Distilling") == 1
    assert not (tmp_path / "runs").exists()

    command = [sys.executable, "-m", "natjax", *arguments]
    jobs = [
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        for _ in range(2)
    ]
    (table, said), (same_table, also_said) = (job.communicate() for job in jobs)
    assert [job.returncode for job in jobs] == [1, 1], said + also_said
    started = [line.split()[0] for line in (said + also_said).splitlines() if line]
    assert [started.count(word) for word in ("Training", "Distilling:", "Timing")] == [3, 1, 1]
    assert table == same_table and "misfit: failed. model.decoder.stack has width 12" in table
    assert "synst: skipped. SynST needs syntax. Run `" in table
    assert "to run" not in natjax_command(*arguments, "--dry-run").out

    report = json.loads((tmp_path / "out" / "report.json").read_text())
    assert [e["status"] for e in report["entries"]] == ["done", "failed", "done", "done", "skipped"]
    assert [s["entry"] for s in report["systems"]] == ["teacher", MARKUP, "student schedule.seed=1"]
    model = tmp_path / "runs" / report["entries"][2]["model"]
    outputs = natjax_command("translate", model, "-i", val).out.splitlines()
    assert outputs == [sample["outputs"][1] for sample in report["samples"]]

    page = Page((tmp_path / "out" / "report.html").read_text())
    assert {MARKUP, f"{MARKUP}, argmax", f"</td><script>{MARKUP}"} <= set(page.texts)
    assert page.tags.count("svg") == 2 and not {"script", "img"} & set(page.tags)
    assert all(link.startswith("#") for link in page.links)


def test_a_report_replaces_no_file_of_the_users(natjax_command, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    result = natjax_command("sweep", "latents", "--runs", tmp_path, "--out", tmp_path)
    assert "not a natjax report" in result.err and (tmp_path / "report.html").read_text() == "mine"


@pytest.mark.parametrize("steps", [None, 7])
def test_the_latents_are_compared_on_equal_terms(micro, steps):
    outcomes = Sweep.resolve("latents", Request(micro[1], "en-de", steps=steps)).outcomes
    teacher, *students = (o.run.experiment.train(o.run.data).history()[0] for o in outcomes)
    assert [student.label for student in students] == ["nat", "fertility", "synst", "flowseq"]
    ((schedule, distilled, start),) = {(s.schedule, s.distilled, s.start) for s in students}
    assert schedule.steps == steps and distilled.teacher == start == teacher


def test_the_distillation_sweep_pairs_raw_with_distilled_targets():
    _, *students = Sweep.resolve("distillation", Request()).outcomes
    distilled = [bool(o.run.experiment.train(o.run.data).distilled) for o in students]
    assert distilled == [o.label.endswith("distilled") for o in students] == [False, True] * 3
