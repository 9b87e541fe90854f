"""`make results`: gather the finished runs' figures into docs/results.json, and show them."""

import json
from collections.abc import Container, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Option

from natjax.cli.common import Runs
from natjax.console import say
from natjax.data.text import write_lines
from natjax.errors import require
from natjax.evaluation.bench import Benchmark, baseline_of
from natjax.evaluation.systems import PEER
from natjax.inference.translator import Translator
from natjax.pipeline.cache import Cache
from natjax.pipeline.runner import Request, Run
from natjax.reports import results_page
from natjax.sweeps.report import has_stems
from natjax.sweeps.sweep import Outcome, Sweep


class Task(NamedTuple):
    """A table."""

    corpus: str  # a folder under --corpora
    pair: str
    rows: str  # each an experiment, or SWEEP/ENTRY
    size: str | None = None

    def outcomes(self, corpora: Path) -> Iterator[Outcome]:
        options = str(corpora / self.corpus), self.pair, self.size
        for name in self.rows.split(", "):
            sweep, _, label = name.rpartition("/")
            if sweep:
                yield from Sweep.resolve(sweep, Request(*options), [label]).outcomes
            else:
                yield Outcome(label, run=Run.resolve(label, *options))


def _multi30k(rows: str, size: str | None = None) -> Task:
    return Task("multi30k", "de-en", rows, size)


TASKS = {
    "reference": _multi30k(
        "transformer, fast, deep_shallow, speculative, ctc, dag, cmlm, refinement, nat, fertility, "
        "synst, flowseq, hints, imitation, reinforce, fs_decoder, bert_fused"
    ),
    "sequence": _multi30k(
        "sequence/nat, sequence/hints, sequence/imitation, sequence/reinforce, sequence/fs_decoder"
    ),
    "bert": _multi30k("pretraining/trained on, pretraining/bert_fused"),
    "few": _multi30k("pretraining/few pairs, pretraining/mbart"),
    "zero-shot": _multi30k("pretraining/multilingual, pretraining/mrasp, pretraining/mrasp2"),
    "morphology": Task(
        "tatoeba",
        "en-ru",
        "transformer, morphology/suffix, rnn, morphology/suffix_rnn, morphology/character, "
        "suffix_nat",
    ),
    "iwslt": Task("iwslt14-de-en", "de-en", "brief/transformer, brief/fast"),
    "small": _multi30k("transformer, fast, flowseq", "small"),
}


def results(
    corpora: Annotated[Path, Option(help="It holds a folder for each task's corpus.")],
    runs: Runs = Path("runs"),
    docs: Path = Path("docs"),
    train: Annotated[bool, Option(help="Run what is missing, outdated or to be timed.")] = False,
    time: Annotated[list[str] | None, Option(help="Time this task's models; repeatable.")] = None,
) -> None:
    """A row whose run is not in the cache keeps its recorded figures."""
    cache, path = Cache(runs), docs / "results.json"
    record = json.loads(path.read_text()) if path.exists() else {}
    for name, task in TASKS.items():
        own, done, rows = record.setdefault(name, {"rows": {}}), {}, {}
        outcomes = [*task.outcomes(corpora)]
        suffixes = has_stems(outcome.run for outcome in outcomes if outcome.run)
        stale = outdated(outcomes, own["rows"])
        for outcome in outcomes:
            run, label = outcome.run, outcome.label
            assert run, outcome.reason
            if train and (label in with_peers(outcomes, stale) or name in (time or ())):
                run.execute(cache, runs / run.folder_name)
            if all(map(cache.has, run.stages)):
                done[label] = run
                rows[label] = _row(run, done.get(outcome.against or ""), suffixes, cache)
                continue
            if label in own["rows"]:
                rows[label] = own["rows"][label]
            if label in stale:
                say(f"{name}, {label}: {'outdated' if label in rows else 'not trained'}")
        own |= {"rows": rows, "missing": [o.label for o in outcomes if o.label not in rows]}
        if name in (time or ()):
            require(bool(done), f"No model of {name} is in {runs}. Add --train.")
            own["timing"] = merged(own.get("timing", []), _timing(done, cache), done)
        write_lines(path, [json.dumps(record, indent=1)])
    results_page.write(record, docs)


def outdated(outcomes: list[Outcome], rows: dict[str, Any]) -> set[str]:
    """The labels with no recorded row, or with one from another training stage."""
    keys = {o.label: o.run and o.run.experiment.train(o.run.data).key for o in outcomes}
    return {label for label, key in keys.items() if rows.get(label, {}).get("stage") != key}


def with_peers(outcomes: list[Outcome], labels: set[str]) -> set[str]:
    """A gain needs its baseline's run, and a new baseline changes every gain over it."""
    baseline = {o.label: o.against or o.label for o in outcomes}
    return {label for label in baseline if baseline[label] in map(baseline.get, labels)}


def _row(run: Run, baseline: Run | None, suffixes: bool, cache: Cache) -> dict[str, Any]:
    """The run's own metrics, with the scores of its first test set."""
    stages, theirs = run.stages, baseline.stages[0] if baseline else None
    own = (stage for stage in stages if stage.split == stages[0].split)
    scores = {stage.search_name: stage.compared(theirs, suffixes, cache) for stage in own}
    return run.metrics(cache) | {"scores": scores}


def _timing(runs: dict[str, Run], cache: Cache) -> list[dict[str, Any]]:
    """Each model's default search, and the Transformer's greedy one, if only as their teacher."""
    searches = [f"{label}:{next(iter(run.experiment.searches))}" for label, run in runs.items()]
    folders = {label: run.load(cache) for label, run in runs.items()}
    first = next(iter(runs.values()))
    if (teacher := first.experiment.teacher) and teacher.label == "transformer":
        trained = teacher.train(first.data).load(cache)
        folders.setdefault("transformer", replace(trained, searches=teacher.searches))
    searches += ["transformer:greedy"] * ("transformer" in folders)
    sources = first.stages[0].text(cache).sources
    models = {label: partial(Translator, folder) for label, folder in folders.items()}
    report = Benchmark(50, 500, 3, searches, sizes=(), thorough=False).run(dict(models), sources)
    machine = {name: report[name] for name in ("hardware", "versions")}
    return [system | machine for system in report["systems"]]


def merged(
    recorded: list[dict[str, Any]], timed: list[dict[str, Any]], models: Container[str]
) -> list[dict[str, Any]]:
    """Only `models` take new figures. Of those, only speed-ups compare across runs."""
    if (peer := baseline_of(timed))["engine"] == PEER:
        unit = peer["latency_ms"]["median"]
        timed = [system | {"speed_up": unit / system["latency_ms"]["median"]} for system in timed]
    kept = [system for system in recorded if system["model"] not in models]
    return kept + [system for system in timed if system["model"] in models]
