"""The training stage. Its folder is a model folder, with the logs and checkpoints beside it."""

import dataclasses
import itertools
import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import jax

from natjax import hosts
from natjax.console import say
from natjax.data.batching import Batches, Share
from natjax.data.rows import Rows
from natjax.data.tokenizer import Tokenizer
from natjax.errors import require
from natjax.evaluation.metrics import validation_bleu
from natjax.inference.decoding import MAX_PIECES, Decoding
from natjax.inference.folder import ModelFolder
from natjax.inference.splitting import most_sentences
from natjax.models.model import Model, Trained
from natjax.pipeline.cache import Cache, Stage
from natjax.pipeline.stages.consult import Consult
from natjax.pipeline.stages.distill import Distill
from natjax.pipeline.stages.monolingual import Pack
from natjax.pipeline.stages.outside import Outside
from natjax.pipeline.stages.tag import Tag
from natjax.pipeline.stages.tokenize import Tokenize
from natjax.runtime import decoding_precision, hardware, training_precision
from natjax.search.base import Search
from natjax.structs import Params
from natjax.training.calibration import calibrated
from natjax.training.fitting import fitted, refitted
from natjax.training.inheriting import inherited
from natjax.training.objectives import Objective
from natjax.training.schedule import Schedule

_VALIDATION_PAIRS = 2000


class Validation(NamedTuple):
    sources: Rows
    references: list[str]
    tokenizer: Tokenizer
    language: str

    def bleu(self, outputs: list[list[int]]) -> float:
        return validation_bleu(self.tokenizer.decode(outputs), self.references, self.language)


@dataclass(frozen=True)
class Train(Stage):
    version = 2
    collective = True

    label: str = field(compare=False)
    model: Model
    schedule: Schedule
    validation: Search
    data: Tokenize
    distilled: Distill | Outside | None = None
    start: "Train | None" = None  # whose embedding and encoder this one begins with
    tags: Tag | None = None
    tuned: "Train | None" = None  # whose weights, all of them, this one goes on from
    objective: Objective = Objective()
    teacher: "Train | None" = None  # the one that the objective consults
    inherit_decoder: bool = False  # begin with the decoder layers of `start` too
    packed: Pack | None = None  # monolingual text to denoise, in place of the pairs
    consulted: Consult | None = None

    def describe(self) -> str:
        schedule, verb = (
            self.schedule,
            "Fine-tuning" if self.tuned or self.data.origin() else "Training",
        )
        length = f"{schedule.steps} steps" if schedule.steps else f"{schedule.epochs:g} epochs"
        targets = "distilled" if self.distilled else "monolingual" if self.packed else "raw"
        return f"{verb} {self.label} for {length} on {targets} targets"

    def needs(self) -> list[Stage]:
        # A mistake in the user's own tags or BERT should show before a teacher has trained.
        return sorted(super().needs(), key=lambda stage: stage not in (self.tags, self.consulted))

    def history(self) -> "list[Train]":
        """The stages that these weights went through, this one last."""
        return [*(self.tuned.history() if self.tuned else []), self]

    def load(self, cache: Cache) -> ModelFolder:
        return ModelFolder.read(cache.path(self))

    @property
    def texts(self) -> Tokenize | Distill | Outside | Pack:
        """The stage whose pairs this one trains on."""
        return self.packed or self.distilled or self.data

    def validation_set(self, cache: Cache) -> Validation:
        val, tokenizer = self.data.val(cache), self.data.load(cache).tokenizer
        language = self.data.corpus.pair[1]
        texts = val.targets if self.packed else val.sources
        ids = tokenizer.encode_sources(texts, itertools.repeat(language))
        chosen = [i for i, row in enumerate(ids) if len(row) <= MAX_PIECES]
        require(bool(chosen), f"Every validation line is longer than {MAX_PIECES} pieces.")
        chosen = chosen[:: math.ceil(len(chosen) / _VALIDATION_PAIRS)]
        sources = Rows.of([ids[i] for i in chosen])
        if self.packed:
            sources = self.packed.noised(sources, tokenizer)
        return Validation(sources, val.take(chosen).targets, tokenizer, language)

    def run(self, folder: Path, cache: Cache) -> None:
        # Orbax and TensorBoard take seconds to import, and only training needs them.
        from natjax.training.loop import Training

        text, schedule = self.texts.load(cache), self.schedule
        tags, labels = self.tags.load(cache) if self.tags else (None, ())
        bert = self.consulted.load(cache) if self.consulted else None
        origin = self.tuned.load(cache) if self.tuned else self.data.origin()
        if origin:
            model = refitted(origin.trained.model if self.tuned else self.model, text)
        else:
            model = fitted(self.model, text, self.data.load(cache).targets, labels, bert)
        steps = schedule.steps or schedule.epochs * len(text.targets.ids) / schedule.batch_tokens
        feeding = self.packed or self.consulted
        batches = Batches(
            text.sources,
            text.targets,
            schedule.batch_tokens,
            min(schedule.shapes, _shapes_worth_compiling(steps)),
            model.decoder.multiple,
            schedule.seed,
            tags,
            Share(
                hosts.index(), hosts.count(), jax.local_device_count() * schedule.memory.accumulate
            ),
            feeding.feed(cache, schedule.seed) if feeding else None,
        )
        corpus, searches = text.corpus, {"validation": self.validation}
        empty = ModelFolder(
            Trained(model, {}), text.tokenizer, corpus.pair, corpus.is_toy, searches, bert=bert
        )
        teacher = self.teacher.load(cache).trained if self.teacher else None
        validate = self._validator(empty, cache)
        training = Training(
            model, schedule, batches, validate, folder, self.objective, teacher, bool(origin)
        )
        say(f"  {training.steps} steps in {training_precision()} on {hardware()}")
        params, standing = training.run(
            origin.trained.params if origin else self._inherited(model, cache)
        )
        params, standing.val_bleu = calibrated(params, standing.val_bleu, validate)
        jax.clear_caches()  # the compiled steps are large, and no later stage uses them

        def write() -> None:
            trained = Trained(model, params)
            seen = most_sentences(text.sources, text.tokenizer, corpus.pair[0])
            sentences = max(seen, origin.sentences if origin else 1)
            dataclasses.replace(empty, trained=trained, sentences=sentences).write(folder)
            machine = {"hardware": hardware(), "precision": training_precision()}
            figures = dataclasses.asdict(standing) | {"weights": trained.weights} | machine
            (folder / "training.json").write_text(json.dumps(figures, indent=2) + "\n")

        hosts.on_first(write)

    def _validator(self, folder: ModelFolder, cache: Cache) -> Callable[[Params], float]:
        val, decoding = self.validation_set(cache), Decoding(folder, decoding_precision())

        def validate(params: Params) -> float:
            def translate(indices: range) -> list[list[int]]:
                return decoding.translate(
                    decoding.prepare(params), val.sources.take(indices), self.validation
                )

            return val.bleu(hosts.shared_out(translate, range(len(val.sources))))

        return validate

    def _inherited(self, model: Model, cache: Cache) -> Params:
        if self.start is None:
            return {}
        theirs = self.start.load(cache).trained.params
        return inherited(model, theirs, self.inherit_decoder, self.schedule.seed)


def _shapes_worth_compiling(steps: float) -> int:
    """The first three save the most padding, and so pay for their compilation soonest."""
    return max(min(math.ceil(steps / 30), 3), math.ceil(steps / 150))
