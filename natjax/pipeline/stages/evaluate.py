"""The last stage: translate one split with one search, and score and time it."""

import dataclasses
import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from natjax.console import progress
from natjax.data.corpus import Pairs
from natjax.data.text import read_lines, write_lines
from natjax.evaluation import metrics
from natjax.inference.folder import ModelFolder
from natjax.inference.translator import Translator
from natjax.pipeline.cache import Cache, Stage
from natjax.pipeline.stages.shortlist import Narrow
from natjax.pipeline.stages.train import Train
from natjax.runtime import hardware
from natjax.search.base import Search


@dataclass(frozen=True)
class Evaluate(Stage):
    version = 3

    trained: Train
    search: Search
    teacher: Train | None
    digest: str | None  # of the test set; None stands for the validation set
    split: str = field(compare=False)
    search_name: str = field(compare=False)
    narrowed: Narrow | None = None
    mecab: tuple[str, ...] = field(default_factory=metrics.with_mecab)  # it changes BLEU's tokens

    def describe(self) -> str:
        return f"Translating {self.split} with {self.search_name}"

    def text(self, cache: Cache) -> Pairs:
        data = self.trained.data
        return data.corpus.tests[self.split] if self.digest else data.val(cache)

    def model(self, cache: Cache) -> ModelFolder:
        return (self.narrowed or self.trained).load(cache)

    def translations(self, cache: Cache) -> list[str]:
        return read_lines(cache.path(self) / "translations.txt")

    def compared(self, baseline: "Evaluate | None", suffixes: bool, cache: Cache) -> dict[str, Any]:
        """The scores, with any gain over a baseline and, if asked for, suffix accuracy."""
        figures = json.loads((cache.path(self) / "scores.json").read_text())
        ours, rest = self.translations(cache), (self.text(cache).targets, self.language)
        if baseline:
            figures |= metrics.paired_gain(ours, baseline.translations(cache), *rest)
        if suffixes:
            figures["suffix_accuracy"] = metrics.suffix_accuracy(ours, *rest)
        return figures

    @property
    def language(self) -> str:
        return self.trained.data.corpus.pair[1]

    def run(self, folder: Path, cache: Cache) -> None:
        teacher = self.teacher.load(cache) if self.teacher else None
        model = dataclasses.replace(self.model(cache), teacher=teacher)
        translator, (sources, references) = Translator(model), self.text(cache)
        with progress("translating", len(sources)) as report:
            began = time.perf_counter()
            translations = translator.translate(sources, self.search, report=report)
            seconds = time.perf_counter() - began - translator.decoding.compile_seconds
        write_lines(folder / "translations.txt", translations)
        figures = metrics.quality(sources, translations, references, model.pair, model.is_toy)
        figures |= {"sentences_per_second": len(sources) / seconds, "hardware": hardware()}
        figures["precision"] = translator.decoding.precision
        (folder / "scores.json").write_text(json.dumps(figures, indent=2) + "\n")
