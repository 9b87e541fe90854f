"""A finished sweep as one record, which the table, the JSON file and the page all show."""

import importlib.metadata
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from natjax import __version__
from natjax.console import columns, duration
from natjax.data.text import read_lines
from natjax.errors import require
from natjax.evaluation.metrics import bleu_margin
from natjax.files import replacing
from natjax.pipeline.cache import Cache
from natjax.pipeline.runner import Run
from natjax.pipeline.stages import Stems
from natjax.runtime import hardware
from natjax.sweeps.sweep import Outcome, Sweep
from natjax.sweeps.timing import Time

_SAMPLES = 12
_FILES = "report.json", "report.html"
_SIGNATURE = b'"natjax"'

Report = dict[str, Any]


def gather(sweep: Sweep, cache: Cache) -> Report:
    """Time the entries that are done, and collect their figures on the first test set."""
    done = {o.label: o.run for o in sweep.outcomes if o.run and o.status == "done"}
    report: Report = {"natjax": __version__, "title": sweep.title, "systems": [], "samples": []}
    report["entries"] = [_entry(outcome, cache) for outcome in sweep.outcomes]
    if not done:
        return report

    systems = tuple(
        (label, stage.search_name, stage)
        for label, run in done.items()
        for stages in [run.experiment.evaluations(run.data)]
        for stage in stages
        if stage.split == stages[0].split
    )
    machine = f"{hardware()}, jax {importlib.metadata.version('jax')}"
    timing = Outcome("timing", status="done")
    timings: dict[str, Any] = {"systems": []}
    with timing.recording():
        folder = cache.build(Time(systems, machine, done))
        timings = json.loads((folder / "timings.json").read_text())
    if timing.status != "done":  # the scores still stand
        report["entries"].append(_entry(timing, cache))
    speeds = {(system["model"], system["search"]): system for system in timings.pop("systems")}

    first = systems[0][2]
    corpus, (sources, references) = first.trained.data.corpus, first.text(cache)
    shown = range(0, len(sources), -(-len(sources) // _SAMPLES))
    samples = [{"source": sources[i], "reference": references[i], "outputs": []} for i in shown]
    report |= {"split": first.split, "toy": corpus.is_toy, "timing": timings, "samples": samples}
    against = {outcome.label: outcome.against for outcome in sweep.outcomes}
    defaults = {label: stage for label, _, stage in reversed(systems)}
    for label, search, stage in systems:
        outputs = stage.translations(cache)
        speed, baseline = speeds.get((label, search), {}), defaults.get(against[label] or "")
        report["systems"].append(
            {"entry": label, "search": search}
            | stage.compared(baseline, has_stems(done.values()), cache)
            | {"bleu_95": bleu_margin(outputs, stage.text(cache).targets, stage.language)}
            | ({"against": against[label]} if baseline else {})
            | {name: speed.get(name) for name in ("latency_ms", "sentences_per_second", "passes")}
        )
        for sample, i in zip(report["samples"], shown, strict=True):
            sample["outputs"].append(outputs[i] if stage.text(cache).sources == sources else "")
    return report


def has_stems(runs: Iterable[Run]) -> bool:
    return any(isinstance(run.data, Stems) for run in runs)


def _entry(outcome: Outcome, cache: Cache) -> dict[str, Any]:
    entry: dict[str, Any] = {"label": outcome.label, "status": outcome.status}
    if outcome.run is None or outcome.status != "done":
        return entry | {"reason": outcome.reason}
    trained = outcome.run.experiment.train(outcome.run.data)
    curve: list[dict[str, float]] = []
    for stage in trained.history():
        before = curve[-1]["step"] if curve else 0
        records = map(json.loads, read_lines(cache.path(stage) / "metrics.jsonl"))
        curve += [record | {"step": before + record["step"]} for record in records]
    return entry | {
        "model": outcome.run.folder_name,
        "targets": "distilled" if trained.distilled else "raw",
        "training": outcome.metrics["training"],
        "curve": curve,
    }


def rows(report: Report) -> list[list[str]]:
    """The table's cells, headings first. Shares are of the first system's BLEU."""
    entries = {entry["label"]: entry for entry in report["entries"]}
    table: list[list[str]] = []
    for system in report["systems"]:
        entry, baseline = entries[system["entry"]], report["systems"][0]["bleu"]
        cells = {
            "entry": system["entry"],
            "search": system["search"],
            "targets": entry["targets"],
            **({"right": f"{system['right']:.0%}"} if report["toy"] else {}),
            "BLEU": f"{system['bleu']:.1f} ± {system['bleu_95']:.1f}",
            "share": f"{system['bleu'] / baseline:.2f}" if baseline else "-",
            "chrF": f"{system['chrf']:.1f}",
            "repeats": f"{system['repeated_words']:.1%}",
            "length": f"{system['length_ratio']:.2f}",
            "weights": f"{entry['training']['weights'] / 1e6:.2f}M",
            "steps": str(entry["training"]["step"]),
            "training": duration(entry["training"]["seconds"]),
        }
        if "suffix_accuracy" in system:
            cells["suffixes"] = f"{system['suffix_accuracy']:.1%}"
        if any("gain" in other for other in report["systems"]):
            gain = "{gain:+.1f} over {against}, p = {p:.3f}"
            cells["gain"] = gain.format_map(system) if "gain" in system else "-"
        if report["timing"]:
            cells["ms"] = f"{system['latency_ms']['median']:.1f}"
            cells["sentences/s"] = f"{system['sentences_per_second']:.0f}"
        table += [list(cells)] * (not table) + [list(cells.values())]
    return table


def notes(report: Report) -> list[str]:
    """How to read the table."""
    if not report["systems"]:
        return []
    first, timing = report["systems"][0], report["timing"]
    toy = "A toy grammar: read 'right'. BLEU compares with only one of several right translations."
    suffixes = (
        "'suffixes' is how many of the inflected words with a right stem have the right form."
    )
    speed = "'ms' is the median latency at batch 1, on {sentences} sentences; {hardware}."
    return [
        *[toy] * report["toy"],
        f"Scores are on {report['split']}, with 95% bootstrap intervals; {first['signature']}.",
        f"'share' is of the BLEU of {first['entry']}, {first['search']}. 'repeats' are words that "
        "repeat the one before, and 'length' is over the reference's. 'training' leaves out the "
        "teacher's.",
        *[suffixes] * ("suffix_accuracy" in first),
        *([speed.format_map(timing)] if timing else []),
    ]


def table(report: Report) -> list[str]:
    unfinished = [entry for entry in report["entries"] if entry["status"] != "done"]
    return [
        report["title"],
        *columns(rows(report)),
        *notes(report),
        *(f"{entry['label']}: {entry['status']}. {entry['reason']}" for entry in unfinished),
    ]


def check_destination(out: Path) -> None:
    require(out.is_dir() or not out.exists(), f"--out {out} is a file. Name a folder.")
    for path in (out / name for name in _FILES):
        require(
            not path.exists() or _SIGNATURE in path.read_bytes()[:300],
            f"{path} is not a natjax report. Name another folder with --out.",
        )


def write(report: Report, out: Path) -> None:
    # Matplotlib takes a second to import, which a dry run need not wait for.
    from natjax.sweeps.page import page

    out.mkdir(parents=True, exist_ok=True)
    contents = json.dumps(report, indent=2) + "\n", page(report, rows(report), notes(report))
    for name, content in zip(_FILES, contents, strict=True):
        with replacing(out / name) as stream:
            stream.write(content.encode())
