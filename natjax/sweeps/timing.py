"""The stage that times all of a sweep's systems against each other."""

import json
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from natjax.evaluation.bench import Benchmark
from natjax.inference.translator import Translator
from natjax.pipeline.cache import Cache, Stage
from natjax.pipeline.runner import Run
from natjax.pipeline.stages import Evaluate

_SENTENCES, _REPEATS = 64, 2


@dataclass(frozen=True)
class Time(Stage):
    """Timings compare only within one run, so any change of systems or machine times all anew."""

    version = 2

    systems: tuple[tuple[str, str, Evaluate], ...]  # by entry and search, on one split
    machine: str
    runs: dict[str, Run] = field(compare=False)

    def describe(self) -> str:
        return f"Timing {len(self.systems)} systems side by side"

    def run(self, folder: Path, cache: Cache) -> None:
        models = {label: partial(Translator, run.load(cache)) for label, run in self.runs.items()}
        sources = self.systems[0][2].text(cache).sources
        timing = Benchmark(_SENTENCES, repeats=_REPEATS, sizes=(), peer=None, thorough=False)
        report = timing.run(dict(models), sources)
        (folder / "timings.json").write_text(json.dumps(report, indent=2) + "\n")
