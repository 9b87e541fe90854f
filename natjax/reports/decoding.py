"""`make bench`."""

import json
import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import natjax
from natjax.cli.common import BatchSizes, Data, Runs, Settings, emit
from natjax.data.rows import Rows
from natjax.evaluation.bench import Benchmark, table
from natjax.evaluation.peer import ForcedPeer
from natjax.pipeline.cache import Cache
from natjax.pipeline.runner import Run
from natjax.reports import untrained


def bench(
    data: Data = None,
    pair: str | None = None,
    size: str | None = None,
    runs: Runs = Path("runs"),
    settings: Settings = None,
    experiments: str = "transformer,deep_shallow,fast",
    search: Annotated[list[str] | None, Option(help="Time only these.")] = None,
    random_weights: Annotated[bool, Option(help="Train nothing, and force the lengths.")] = False,
    shortlist: Annotated[bool, Option(help="Give random weights the longest there is.")] = False,
    sentences: int = 256,
    bulk: int = 1000,
    repeats: int = 3,
    batch_size: BatchSizes = None,
    as_json: Annotated[bool, Option("--json")] = False,
) -> None:
    """Train the experiments unless they are cached, and time them on the test set."""
    cache, names = Cache(runs), experiments.split(",")
    chosen = {name: Run.resolve(name, data, pair, size, settings=settings or ()) for name in names}
    first = chosen[names[0]]
    cache.build(first.data)
    pairs = first.experiment.evaluations(first.data)[0].text(cache)
    timing = partial(Benchmark, sentences, bulk, repeats, search or (), batch_size)
    models: dict[str, Any] = {}
    if random_weights:
        text = first.data.load(cache)
        sources, targets = (Rows.of(text.tokenizer.encode(side)).lengths.mean() for side in pairs)
        ratio = float(targets / sources)
        with tempfile.TemporaryDirectory() as scratch:
            for name, run in chosen.items():
                untrained.folder(run.experiment, text, ratio, shortlist).write(Path(scratch, name))
                models[name] = partial(untrained.load, Path(scratch, name))
            report = timing(peer=partial(ForcedPeer, ratio=ratio)).run(models, pairs.sources)
        report["note"] = (
            f"Random weights and {text.tokenizer.size} pieces, with lengths forced to "
            f"{sources:.1f} a source and {targets:.1f} an output on average."
        )
    else:
        for name, run in chosen.items():
            run.execute(cache, runs / run.folder_name)
            models[name] = partial(natjax.load, runs / run.folder_name)
        report = timing().run(models, *pairs)
    emit([json.dumps(report)] if as_json else table(report))
