"""From a request to a finished model folder."""

import dataclasses
import importlib
import json
import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from natjax import experiments, spec
from natjax.console import say
from natjax.data.sources import open_corpus
from natjax.errors import require, unknown
from natjax.inference.folder import check_destination
from natjax.pipeline.cache import Cache, in_order
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import SIZES
from natjax.pipeline.stages import Tokenize
from natjax.runtime import keep_compilations
from natjax.training.schedule import Schedule


def shipped() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(experiments.__path__)]


def find_experiment(name: str) -> ModuleType:
    """A shipped experiment by its name, or the user's own by its path."""
    if name in shipped():
        return importlib.import_module(f"{experiments.__name__}.{name}")
    if not name.endswith(".py"):
        raise unknown("experiment", name, [*shipped(), "the path of a .py file"])
    module = spec.run_file(Path(name))
    require(hasattr(module, "experiment"), f"{name} must define experiment(data, size).")
    return module


@dataclass(frozen=True)
class Run:
    """An experiment on one corpus at one size, with all overrides applied."""

    experiment: Experiment
    data: Tokenize
    folder_name: str

    @classmethod
    def resolve(
        cls,
        name: str,
        data: str = "toy",
        pair: str | None = None,
        size: str | None = None,
        epochs: float | None = None,
        steps: int | None = None,
        seed: int | None = None,
        settings: Sequence[str] = (),
    ) -> "Run":
        require(epochs is None or steps is None, "Give --epochs or --steps, not both.")
        module = find_experiment(name)
        size = size or ("toy" if data == "toy" else "tiny")
        if size not in SIZES:
            raise unknown("size", size, SIZES)
        corpus = open_corpus(data, pair)

        def overridden(root: str, node: Any) -> Any:
            for setting in settings:
                if setting.startswith(f"{root}."):
                    node = spec.override({root: node}, setting)[root]
            return node

        # These two are settled first, since a student and its teacher both follow from them.
        sized = overridden("size", SIZES[size])
        tokenized = overridden("data", sized.tokenize(corpus))
        experiment = module.experiment(tokenized, sized)
        require(isinstance(experiment, Experiment), f"{name} must return an Experiment.")
        given = {"epochs": epochs, "steps": steps, "seed": seed}
        changes = {field: value for field, value in given.items() if value is not None}
        experiment = spec.rewrite(
            experiment, Schedule, **({"steps": None} if epochs else {}) | changes
        )
        for setting in settings:
            if not setting.startswith(("size.", "data.")):
                experiment = spec.override(experiment, setting)

        words = [Path(name).stem, corpus.label, *corpus.pair, size]
        if changes or settings or name not in shipped():
            # A variant must not replace the plain run's model.
            words.append(spec.fingerprint((experiment, tokenized))[:6])
        return cls(experiment, tokenized, "-".join(words))

    @property
    def title(self) -> str:
        corpus = self.data.corpus
        return f"{self.experiment.label} on {corpus.label} {'-'.join(corpus.pair)}"

    def outline(self, cache: Cache) -> list[str]:
        """A line for each stage, saying whether it is cached."""
        stages = in_order([*self.experiment.evaluations(self.data)])
        return [f"{'cached' if cache.has(s) else 'to run'}  {s.describe()}" for s in stages]

    def execute(self, cache: Cache, out: Path) -> dict[str, Any]:
        """Build every stage, publish the model at `out`, and return its metrics."""
        check_destination(out)
        keep_compilations()
        corpus, experiment = self.data.corpus, self.experiment
        say(f"{self.title}, {len(corpus.train.sources)} pairs:")
        say("".join(f"  {line}\n" for line in self.outline(cache)))

        trained, evaluations = experiment.train(self.data), experiment.evaluations(self.data)
        metrics: dict[str, Any] = {
            "experiment": experiment.label,
            "corpus": corpus.label,
            "toy": corpus.is_toy,
            "stage": trained.key,
            "training": json.loads((cache.build(trained) / "training.json").read_text()),
            "data": json.loads((cache.path(self.data) / "counts.json").read_text()),
            "scores": {},
        }
        for stage in evaluations:
            scores = json.loads((cache.build(stage) / "scores.json").read_text())
            metrics["scores"].setdefault(stage.split, {})[stage.search_name] = scores

        teacher = next((stage.teacher.load(cache) for stage in evaluations if stage.teacher), None)
        if teacher and experiment.teacher:
            teacher = dataclasses.replace(teacher, searches=experiment.teacher.usable_searches())
        searches = experiment.usable_searches()
        model = dataclasses.replace(trained.load(cache), searches=searches, teacher=teacher)
        model.publish(out, metrics)
        return metrics
