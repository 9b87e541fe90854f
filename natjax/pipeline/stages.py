"""The stages from text to scores: tokenize, distil, train, evaluate."""

import dataclasses
import json
import math
import time
from dataclasses import dataclass, field
from pathlib import Path

import jax
import numpy as np

from natjax.console import progress, say
from natjax.data.batching import Batches, Rows
from natjax.data.corpus import Corpus, Pairs
from natjax.data.text import write_lines
from natjax.data.tokenizer import Tokenizer
from natjax.errors import require, require_positive
from natjax.evaluation import metrics
from natjax.inference.decoding import Decoding, Trained
from natjax.inference.folder import ModelFolder
from natjax.inference.translator import MAX_PIECES, Translator
from natjax.models.model import Model
from natjax.pipeline.cache import Cache, Stage
from natjax.runtime import decoding_precision, hardware, training_precision
from natjax.search.base import Search
from natjax.search.left_to_right import SLACK
from natjax.structs import Params
from natjax.training.schedule import Schedule

_VALIDATION_PAIRS = 2000
# A shape pays for its compilation only over this many steps.
_STEPS_PER_SHAPE = 150


@dataclass(frozen=True)
class Tokenize(Stage):
    """Learn the tokenizer, and encode the training pairs that are neither empty nor too long."""

    corpus: Corpus
    vocabulary: int
    max_length: int = 128  # pieces a side, with EOS

    def __post_init__(self) -> None:
        require_positive(self, "vocabulary", "max_length")

    def describe(self) -> str:
        return f"Learning up to {self.vocabulary} pieces from {self.corpus.label}"

    def run(self, folder: Path, cache: Cache) -> None:
        train = self.corpus.train
        filled = [i for i, pair in enumerate(zip(*train, strict=True)) if all(map(str.strip, pair))]
        require(bool(filled), f"{self.corpus.label} has no training pair with text on both sides.")
        text = train.take(filled)
        tokenizer = Tokenizer.learn(text.sources + text.targets, self.vocabulary)
        encoded = zip(*map(tokenizer.encode, text), strict=True)
        kept = [pair for pair in encoded if max(map(len, pair)) <= self.max_length]
        require(
            bool(kept),
            f"Every training pair is longer than {self.max_length} pieces. Put one sentence on "
            "each line, or raise the limit with --set data.max_length=N.",
        )
        (folder / "tokenizer.model").write_bytes(tokenizer.model)
        Rows.of([source for source, _ in kept]).save(folder / "sources.npz")
        Rows.of([target for _, target in kept]).save(folder / "targets.npz")
        empty, long = len(train.sources) - len(filled), len(filled) - len(kept)
        counts = {"pieces": tokenizer.size, "pairs": len(kept), "empty": empty, "too_long": long}
        (folder / "counts.json").write_text(json.dumps(counts))
        say(
            f"  {tokenizer.size} pieces, {len(kept)} pairs; left out {empty} empty "
            f"and {long} longer than {self.max_length} pieces"
        )


@dataclass(frozen=True)
class Distill(Stage):
    """Sequence-level distillation (Kim and Rush 2016): the teacher writes the targets."""

    teacher: "Train"
    search: Search

    def describe(self) -> str:
        return f"Distilling: {self.teacher.label} translates the training sources"

    def run(self, folder: Path, cache: Cache) -> None:
        data, trained = self.teacher.data, self.teacher.load(cache).trained
        sources = Rows.load(cache.path(data) / "sources.npz")
        decoding = Decoding(trained.model, decoding_precision())
        params = decoding.prepare(trained.params)
        with progress("distilling", len(sources)) as report:
            targets = decoding.translate(params, sources, self.search, report=report)
        # Where the teacher wrote nothing or ran on, the reference is the better lesson.
        references = Rows.load(cache.path(data) / "targets.npz")
        longest = references.lengths.max()
        usable = [
            row if 1 < len(row) <= longest else references[i] for i, row in enumerate(targets)
        ]
        Rows.of(usable).save(folder / "targets.npz")


@dataclass(frozen=True)
class Train(Stage):
    """Its folder is a model folder, with the logs and checkpoints beside it."""

    label: str = field(compare=False)
    model: Model
    schedule: Schedule
    validation: Search
    data: Tokenize
    distilled: Distill | None = None
    start: "Train | None" = None  # whose embedding and encoder this one begins with

    def describe(self) -> str:
        schedule = self.schedule
        length = f"{schedule.steps} steps" if schedule.steps else f"{schedule.epochs:g} epochs"
        targets = "distilled" if self.distilled else "raw"
        return f"Training {self.label} for {length} on {targets} targets"

    def load(self, cache: Cache) -> ModelFolder:
        return ModelFolder.read(cache.path(self))

    def run(self, folder: Path, cache: Cache) -> None:
        # Orbax and TensorBoard take seconds to import, and only training needs them.
        from natjax.training.loop import Training

        corpus, schedule = self.data.corpus, self.schedule
        tokenizer = Tokenizer((cache.path(self.data) / "tokenizer.model").read_bytes())
        sources = Rows.load(cache.path(self.data) / "sources.npz")
        targets = Rows.load(cache.path(self.distilled or self.data) / "targets.npz")
        stretch = np.quantile((targets.lengths - SLACK) / sources.lengths, 0.999)
        model = self.model.clone(
            vocabulary=tokenizer.size, stretch=max(math.ceil(stretch * 4) / 4, 1.5)
        )
        steps = schedule.steps or schedule.epochs * len(targets.ids) / schedule.batch_tokens
        shapes = min(schedule.shapes, math.ceil(steps / _STEPS_PER_SHAPE))
        batches = Batches(
            sources, targets, schedule.batch_tokens, shapes, model.decoder.multiple, schedule.seed
        )

        val_ids = tokenizer.encode(corpus.val.sources)
        chosen = [i for i, row in enumerate(val_ids) if len(row) <= MAX_PIECES]
        require(bool(chosen), f"Every validation line is longer than {MAX_PIECES} pieces.")
        chosen = chosen[:: math.ceil(len(chosen) / _VALIDATION_PAIRS)]
        val_sources, references = (
            Rows.of([val_ids[i] for i in chosen]),
            corpus.val.take(chosen).targets,
        )
        decoding = Decoding(model, decoding_precision())

        def validate(params: Params) -> float:
            ids = decoding.translate(decoding.prepare(params), val_sources, self.validation)
            return metrics.bleu(tokenizer.decode(ids), references, corpus.pair[1])

        training = Training(model, schedule, batches, validate, folder)
        say(f"  {training.steps} steps in {training_precision()} on {hardware()}")
        params, standing = training.run(self._inherited(cache))
        jax.clear_caches()  # the compiled steps are large, and no later stage uses them
        searches = {"validation": self.validation}
        ModelFolder(Trained(model, params), tokenizer, corpus.pair, corpus.is_toy, searches).write(
            folder
        )
        figures = dataclasses.asdict(standing) | {
            "weights": sum(leaf.size for leaf in jax.tree.leaves(params)),
            "hardware": hardware(),
            "precision": training_precision(),
        }
        (folder / "training.json").write_text(json.dumps(figures, indent=2) + "\n")

    def _inherited(self, cache: Cache) -> Params:
        if self.start is None:
            return {}
        params = self.start.load(cache).trained.params
        return {name: params[name] for name in ("embedding", "encoder")}


@dataclass(frozen=True)
class Evaluate(Stage):
    """Translate one split with one search, and score and time it."""

    trained: Train
    search: Search
    teacher: Train | None
    digest: str  # of the pairs
    pairs: Pairs = field(compare=False)
    split: str = field(compare=False)
    search_name: str = field(compare=False)

    def describe(self) -> str:
        return f"Translating {self.split} with {self.search_name}"

    def run(self, folder: Path, cache: Cache) -> None:
        teacher = self.teacher.load(cache) if self.teacher else None
        model = dataclasses.replace(self.trained.load(cache), teacher=teacher)
        translator, (sources, references) = Translator(model), self.pairs
        with progress("translating", len(sources)) as report:
            began = time.perf_counter()
            translations = translator.translate(sources, self.search, report=report)
            seconds = time.perf_counter() - began - translator.decoding.compile_seconds
        write_lines(folder / "translations.txt", translations)
        figures = metrics.quality(sources, translations, references, model.pair, model.is_toy)
        figures |= {"sentences_per_second": len(sources) / seconds, "hardware": hardware()}
        (folder / "scores.json").write_text(json.dumps(figures, indent=2) + "\n")
