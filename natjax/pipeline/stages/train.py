"""The training stage. Its folder is a model folder, with the logs and checkpoints beside it."""

import dataclasses
import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import jax
import numpy as np

from natjax import hosts, spec
from natjax.console import say
from natjax.data.batching import Batches, Share
from natjax.data.rows import Rows
from natjax.data.tagger import Encoded
from natjax.errors import require
from natjax.evaluation import metrics
from natjax.inference.decoding import MAX_PIECES, Decoding
from natjax.inference.folder import ModelFolder
from natjax.layers.transformer import Stack, with_depth
from natjax.models.model import Model, Trained
from natjax.pipeline.cache import Cache, Stage
from natjax.pipeline.stages.distill import Distill
from natjax.pipeline.stages.tag import Tag
from natjax.pipeline.stages.tokenize import Tokenize
from natjax.runtime import decoding_precision, hardware, training_precision
from natjax.search.base import SLACK, Search
from natjax.structs import Facts, Params
from natjax.training.calibration import calibrated
from natjax.training.objectives import Objective
from natjax.training.schedule import Schedule

_VALIDATION_PAIRS = 2000


@dataclass(frozen=True)
class Train(Stage):
    version = 2
    collective = True

    label: str = field(compare=False)
    model: Model
    schedule: Schedule
    validation: Search
    data: Tokenize
    distilled: Distill | None = None
    start: "Train | None" = None  # whose embedding and encoder this one begins with
    tags: Tag | None = None
    tuned: "Train | None" = None  # whose weights, all of them, this one goes on from
    objective: Objective = Objective()
    teacher: "Train | None" = None  # the one that the objective consults
    inherit_decoder: bool = False  # begin with the decoder layers of `start` too

    def describe(self) -> str:
        schedule, verb = self.schedule, "Fine-tuning" if self.tuned else "Training"
        length = f"{schedule.steps} steps" if schedule.steps else f"{schedule.epochs:g} epochs"
        targets = "distilled" if self.distilled else "raw"
        return f"{verb} {self.label} for {length} on {targets} targets"

    def needs(self) -> list[Stage]:
        # A mistake in the user's own tags should show before a teacher has trained.
        return sorted(super().needs(), key=lambda stage: stage is not self.tags)

    def history(self) -> "list[Train]":
        """The stages that these weights went through, this one last."""
        return [*(self.tuned.history() if self.tuned else []), self]

    def load(self, cache: Cache) -> ModelFolder:
        return ModelFolder.read(cache.path(self))

    def text(self, cache: Cache) -> Encoded:
        return (self.distilled or self.data).load(cache)

    def validation_pairs(self, cache: Cache) -> tuple[Rows, list[str]]:
        """Encoded sources and their references."""
        val = self.data.val(cache)
        ids = self.data.load(cache).tokenizer.encode(val.sources)
        chosen = [i for i, row in enumerate(ids) if len(row) <= MAX_PIECES]
        require(bool(chosen), f"Every validation line is longer than {MAX_PIECES} pieces.")
        chosen = chosen[:: math.ceil(len(chosen) / _VALIDATION_PAIRS)]
        return Rows.of([ids[i] for i in chosen]), val.take(chosen).targets

    def run(self, folder: Path, cache: Cache) -> None:
        # Orbax and TensorBoard take seconds to import, and only training needs them.
        from natjax.training.loop import Training

        text, schedule = self.text(cache), self.schedule
        tags, labels = self.tags.load(cache) if self.tags else (None, ())
        model = self._fitted(text, labels, cache)
        steps = schedule.steps or schedule.epochs * len(text.targets.ids) / schedule.batch_tokens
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
        )
        teacher = self.teacher.load(cache).trained if self.teacher else None
        validate = self._validator(model, text, cache)
        training = Training(
            model, schedule, batches, validate, folder, self.objective, teacher, bool(self.tuned)
        )
        say(f"  {training.steps} steps in {training_precision()} on {hardware()}")
        params, standing = training.run(self._inherited(cache))
        params, standing.val_bleu = calibrated(params, standing.val_bleu, validate)
        jax.clear_caches()  # the compiled steps are large, and no later stage uses them

        def write() -> None:
            trained, searches = Trained(model, params), {"validation": self.validation}
            ModelFolder(
                trained, text.tokenizer, text.corpus.pair, text.corpus.is_toy, searches
            ).write(folder)
            machine = {"hardware": hardware(), "precision": training_precision()}
            figures = dataclasses.asdict(standing) | {"weights": trained.weights} | machine
            (folder / "training.json").write_text(json.dumps(figures, indent=2) + "\n")

        hosts.on_first(write)

    def _fitted(self, text: Encoded, labels: tuple[str, ...], cache: Cache) -> Model:
        if self.tuned:
            return self.tuned.load(cache).trained.model
        stretch = np.quantile((text.targets.lengths - SLACK) / text.sources.lengths, 0.999)
        difference = np.quantile(abs(text.targets.lengths - text.sources.lengths), 0.999)
        ratio = np.quantile(text.targets.lengths / text.sources.lengths, 0.99)
        return self.model.clone(
            decoder=self.model.decoder.fitted(Facts(labels, math.ceil(difference), float(ratio))),
            vocabulary=text.tokenizer.size,
            stretch=max(math.ceil(stretch * 4) / 4, 1.5),
            longest=int(text.sources.lengths.max()),
            doubles=_doubles(self.data.load(cache).targets),  # a teacher stutters too
        )

    def _validator(self, model: Model, text: Encoded, cache: Cache) -> Callable[[Params], float]:
        sources, references = self.validation_pairs(cache)
        decoding = Decoding(model, decoding_precision())

        def validate(params: Params) -> float:
            def translate(indices: range) -> list[list[int]]:
                return decoding.translate(
                    decoding.prepare(params), sources.take(indices), self.validation
                )

            translations = text.tokenizer.decode(hosts.shared_out(translate, range(len(sources))))
            return metrics.validation_bleu(translations, references, text.corpus.pair[1])

        return validate

    def _inherited(self, cache: Cache) -> Params:
        if self.tuned:
            return self.tuned.load(cache).trained.params
        if self.start is None:
            return {}
        params = self.start.load(cache).trained.params
        inherited = {"embedding": params["embedding"]}
        for side in ("encoder", "decoder")[: 1 + self.inherit_decoder]:
            ours, theirs = getattr(self.model, side), params[side]["stack"]
            inherited[side] = {
                name: _started(stack, theirs, self.schedule.seed)
                for name, stack in spec.children(ours).items()
                if isinstance(stack, Stack) and stack.block == ours.stack.block
            }
        return inherited


def _started(stack: Stack, theirs: Params, seed: int) -> Params:
    """The teacher's layers at this stack's depth, and fresh weights for what its block lacks."""
    weights = with_depth(theirs, stack.layers)
    if stack.block.shapes(None).keys() - weights["blocks"].keys():
        fresh = stack.block.weights(jax.random.key(seed), stack.layers, None)
        weights["blocks"] = fresh | weights["blocks"]
    return weights


def _doubles(targets: Rows) -> tuple[int, ...]:
    """The pieces that follow themselves at least once in a hundred times."""
    ids = np.asarray(targets.ids[:10_000_000])
    counts = np.bincount(ids)
    doubled = np.bincount(ids[1:][ids[1:] == ids[:-1]], minlength=len(counts))
    return tuple(np.flatnonzero(100 * doubled > counts).tolist())


def _shapes_worth_compiling(steps: float) -> int:
    """The first three save the most padding, and so pay for their compilation soonest."""
    return max(min(math.ceil(steps / 30), 3), math.ceil(steps / 150))
