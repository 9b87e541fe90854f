"""From a request to a finished model folder."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from natjax import hosts, spec
from natjax.console import say
from natjax.data.corpus import Corpus
from natjax.data.sources import open_corpus
from natjax.errors import require, unknown
from natjax.inference.folder import ModelFolder
from natjax.inference.publishing import check_destination, publish
from natjax.pipeline.cache import Cache, Stage, in_order
from natjax.pipeline.catalogue import find, shipped
from natjax.pipeline.continuing import Continuing, is_model
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import SIZES, Size
from natjax.pipeline.stages import Evaluate, Tokenize
from natjax.training.schedule import Schedule

Definition = Callable[[Tokenize, Size], Experiment]


@dataclass(frozen=True)
class Request:
    """The options that `natjax train` and `natjax sweep` share."""

    data: str | None = None
    pair: str | None = None
    size: str | None = None
    epochs: float | None = None
    steps: int | None = None
    seed: int | None = None
    settings: Sequence[str] = ()
    dry_run: bool = False
    profile: Path | None = None

    def __post_init__(self) -> None:
        require(self.epochs is None or self.steps is None, "Give --epochs or --steps, not both.")

    @property
    def is_variant(self) -> bool:
        return bool(self._length_and_seed or self.settings)

    def corpus(self, pair: str | None = None) -> Corpus:
        return open_corpus(self.data or "toy", self.pair or pair, prepare=not self.dry_run)

    def sized(self, corpus: Corpus, presets: Sequence[str] = ()) -> tuple[Size, Tokenize]:
        """These two are settled first, since a student and its teacher both follow from them."""
        name = self.size or ("toy" if corpus.is_toy else "tiny")
        if name not in SIZES:
            raise unknown("size", name, SIZES)

        def overridden(root: str, node: Any) -> Any:
            for setting in (*presets, *self.settings):
                if setting.startswith(f"{root}."):
                    node = spec.override({root: node}, setting)[root]
            return node

        size = overridden("size", SIZES[name])
        return size, overridden("data", size.tokenize(corpus))

    def applied(self, experiment: Experiment, presets: Sequence[str]) -> Experiment:
        """A sweep's `presets` come first, so that the command line has the last word."""

        def overridden(experiment: Experiment, settings: Sequence[str]) -> Experiment:
            for setting in settings:
                if not setting.startswith(("size.", "data.")):
                    experiment = spec.override(experiment, setting)
            return experiment

        experiment = spec.rewrite(
            overridden(experiment, presets), Schedule, **self._length_and_seed
        )
        # Without this, --seed would turn a sweep over seeds into copies of one run.
        seeds = [preset for preset in presets if preset.startswith("schedule.seed=")]
        return overridden(experiment, [*seeds, *self.settings])

    @property
    def _length_and_seed(self) -> dict[str, Any]:
        given = {"epochs": self.epochs, "steps": self.steps, "seed": self.seed}
        changes = {name: value for name, value in given.items() if value is not None}
        return changes | ({"steps": None} if self.epochs else {})


@dataclass(frozen=True)
class Run:
    """An experiment on one corpus at one size, with all overrides applied."""

    experiment: Experiment
    data: Tokenize
    folder_name: str

    @classmethod
    def resolve(cls, name: str, *options: Any, **named: Any) -> "Run":
        """The run that `natjax train` makes of a name and the fields of a `Request`."""
        request = Request(*options, **named)
        if is_model(name):
            saved = Continuing(Path(name).expanduser())
            request = dataclasses.replace(request, size=request.size or saved.size)
            return cls.of(name, saved, request, request.corpus(saved.pair))
        define = find("experiment", name).experiment
        return cls.of(name, define, request, request.corpus())

    @classmethod
    def of(
        cls,
        name: str | None,
        define: Definition,
        request: Request,
        corpus: Corpus,
        presets: Sequence[str] = (),
    ) -> "Run":
        """Without a `name`, the folder takes the experiment's label."""
        size, data = request.sized(corpus, presets)
        plain = define(data, size)
        require(isinstance(plain, Experiment), f"{name or define} must return an Experiment.")
        experiment = request.applied(plain, presets)

        text = experiment.text or data
        words = [Path(name or plain.label).stem, text.corpus.label, *text.corpus.pair, size.label]
        resized = (size, data) != dataclasses.replace(request, settings=()).sized(corpus)
        if request.is_variant or resized or experiment != plain or name not in shipped():
            # A variant must not replace the plain run's model.
            words.append(spec.fingerprint((experiment, data))[:6])
        if request.profile:
            experiment = spec.rewrite(experiment, Schedule, profile=str(request.profile))
        return cls(experiment, text, "-".join(words))

    @property
    def title(self) -> str:
        corpus = self.data.corpus
        return f"{self.experiment.label} on {corpus.label} {'-'.join(corpus.pair)}"

    @property
    def stages(self) -> list[Evaluate]:
        """The last stages, which need all the others."""
        return self.experiment.evaluations(self.data)

    def outline(self, cache: Cache) -> list[str]:
        """A line for each stage, saying whether it is cached."""
        cache.check(self.stages)
        return [cache.outline(stage) for stage in in_order(self.stages)]

    def execute(self, cache: Cache, out: Path) -> dict[str, Any]:
        """Build every stage, publish the model at `out`, and return its metrics."""
        has_teacher = any(s.needs_teacher for s in self.experiment.usable_searches().values())
        hosts.on_first(lambda: check_destination(out, has_teacher))
        outline = "".join(f"  {line}\n" for line in self.outline(cache))
        say(f"{self.title}, {self.data.corpus.size} pairs:\n{outline}")
        for stage in self.stages:
            cache.build(stage)
        return self.publish(cache, out)

    def load(self, cache: Cache) -> ModelFolder:
        """The trained model with all its searches, and its teacher if one of them needs that."""
        experiment = self.experiment
        teachers = (stage.teacher for stage in experiment.evaluations(self.data))
        teacher = next((stage.load(cache) for stage in teachers if stage), None)
        if teacher and experiment.teacher:
            teacher = dataclasses.replace(teacher, searches=experiment.teacher.usable_searches())
        trained = experiment.evaluations(self.data)[0].model(cache)
        return dataclasses.replace(trained, searches=experiment.usable_searches(), teacher=teacher)

    def publish(self, cache: Cache, out: Path) -> dict[str, Any]:
        def write() -> dict[str, Any]:
            metrics = self.metrics(cache)
            with cache.lock(f"out-{spec.fingerprint(str(out.resolve()))}"):
                publish(self.load(cache), metrics, out)
            return metrics

        return hosts.on_first(write)

    def metrics(self, cache: Cache) -> dict[str, Any]:
        def read(stage: Stage, name: str) -> Any:
            return json.loads((cache.path(stage) / name).read_text())

        trained = self.experiment.train(self.data)
        parts = [read(stage, "training.json") for stage in trained.history()]
        totals = {
            key: sum(p[key] for p in parts)
            for key in ("step", "seconds", "target_tokens", "skipped_steps", "too_long")
        }
        scores: dict[str, Any] = {}
        for stage in self.experiment.evaluations(self.data):
            scores.setdefault(stage.split, {})[stage.search_name] = read(stage, "scores.json")
        return {
            "experiment": self.experiment.label,
            "corpus": self.data.corpus.label,
            "toy": self.data.corpus.is_toy,
            "stage": trained.key,
            "training": parts[-1] | totals,
            "data": read(self.data, "counts.json"),
            "scores": scores,
        }
