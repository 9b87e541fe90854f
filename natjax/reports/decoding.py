"""`make bench`."""

from pathlib import Path

import natjax
from natjax.cli.common import Data, Runs, emit
from natjax.evaluation.bench import benchmark, table
from natjax.pipeline.cache import Cache
from natjax.pipeline.runner import Run


def bench(
    data: Data = None,
    pair: str | None = None,
    size: str | None = None,
    runs: Runs = Path("runs"),
    sentences: int = 256,
) -> None:
    """Train the Transformer and FlowSeq unless they are cached, and time them on the test set."""
    translators = {}
    for name in ("transformer", "flowseq"):
        run = Run.resolve(name, data, pair, size)
        run.execute(Cache(runs), runs / run.folder_name)
        translators[name] = natjax.load(runs / run.folder_name)
    pairs = run.experiment.evaluations(run.data)[0].text(Cache(runs))
    emit(table(benchmark(translators, *pairs, sentences=sentences)))
