"""A sweep: its entries, and working through them beside any other process that does the same."""

import dataclasses
import time
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from natjax import hosts, spec
from natjax.console import say
from natjax.data.corpus import Corpus
from natjax.errors import Busy, Unavailable, UserError, require, unknown
from natjax.pipeline.cache import Cache, Stage, in_order
from natjax.pipeline.catalogue import find
from natjax.pipeline.runner import Definition, Request, Run

_RETRY_SECONDS = 1


@dataclass(frozen=True)
class Entry:
    """One model of a sweep. The command line's options apply on top of it."""

    # A shipped name, a file's path from the sweep's own folder, or a function like theirs.
    experiment: str | Definition
    settings: Sequence[str] = ()
    seed: int | None = None  # of this model alone, so that all seeds share their teacher
    size: str | None = None
    label: str | None = None
    against: str | None = None  # the entry whose default search this one's BLEU is tested against

    @property
    def overrides(self) -> tuple[str, ...]:
        require(not isinstance(self.settings, str), "An Entry's settings are a list of strings.")
        return (*self.settings, *[f"schedule.seed={self.seed}"] * (self.seed is not None))

    @property
    def name(self) -> str:
        named = self.experiment if isinstance(self.experiment, str) else self.experiment.__name__
        return self.label or " ".join(filter(None, [Path(named).stem, self.size, *self.overrides]))

    def run(self, request: Request, corpus: Corpus, folder: Path) -> Run:
        request, define = (
            dataclasses.replace(request, size=self.size or request.size),
            self.experiment,
        )
        if isinstance(define, str):
            name = str(folder / define) if define.endswith(".py") else define
            return Run.of(
                name, find("experiment", name).experiment, request, corpus, self.overrides
            )
        return Run.of(None, define, request, corpus, self.overrides)


@dataclass
class Outcome:
    """What has become of an entry."""

    label: str
    against: str | None = None
    run: Run | None = None
    status: str = "pending"  # then done, skipped or failed
    reason: str = ""
    metrics: dict[str, Any] = dataclasses.field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.label}: {self.status}. {self.reason}".strip()

    @contextmanager
    def recording(self, on_every_host: bool = False) -> Iterator[None]:
        """Keep an entry's failure from stopping the others."""
        try:
            yield
        except Exception as error:
            # A host that went on alone would leave the others waiting for it.
            if isinstance(error, Busy) or not (on_every_host or hosts.all_know_of(error)):
                raise
            is_expected = isinstance(error, UserError | OSError)
            if not is_expected:
                say(traceback.format_exc())
            self.status = "skipped" if isinstance(error, Unavailable) else "failed"
            self.reason = str(error) if is_expected else repr(error)


@dataclass(frozen=True)
class Sweep:
    title: str
    folder_name: str
    outcomes: list[Outcome]

    @classmethod
    def resolve(cls, name: str, request: Request, only: Sequence[str] = ()) -> "Sweep":
        module = find("sweep", name)
        defaults = getattr(module, "DEFAULTS", {})
        request = dataclasses.replace(
            request, **{key: value for key, value in defaults.items() if not getattr(request, key)}
        )
        corpus = request.corpus()
        size, data = request.sized(corpus)
        entries = list(module.sweep(data, size))
        require(
            bool(entries) and all(isinstance(entry, Entry) for entry in entries),
            f"{name} must return a list of Entry, with at least one.",
        )
        labels = Counter(entry.name for entry in entries)
        label, count = labels.most_common(1)[0]
        require(count == 1, f"{name} has {count} entries named '{label}'. Give each its own label.")
        for label in (*only, *(entry.against for entry in entries if entry.against)):
            if label not in labels:
                raise unknown("entry", label, labels)

        outcomes = []
        for entry in (entry for entry in entries if not only or entry.name in only):
            outcomes.append(outcome := Outcome(entry.name, entry.against))
            with outcome.recording(on_every_host=True):
                outcome.run = entry.run(request, corpus, Path(str(module.__file__)).parent)
        require(any(outcome.run for outcome in outcomes), outcomes[0].reason)

        words = ["sweep", Path(name).stem, corpus.label, *corpus.pair, size.label]
        if request.is_variant or only or name.endswith(".py"):
            words.append(spec.fingerprint(tuple(o.run and o.run.folder_name for o in outcomes))[:6])
        title = f"{Path(name).stem} on {corpus.label} {'-'.join(corpus.pair)}"
        return cls(title, "-".join(words), outcomes)

    def check(self, cache: Cache) -> None:
        """Find what cannot run before anything does."""
        for outcome, run in self._pending():
            with outcome.recording(on_every_host=True):
                cache.check(run.stages)

    def outline(self, cache: Cache) -> list[str]:
        """Each entry's stages. One that an earlier entry has too is not listed again."""
        seen: set[Stage] = set()
        lines = []
        for outcome in self.outcomes:
            if outcome.run is None or outcome.status != "pending":
                lines.append(str(outcome))
                continue
            own = [stage for stage in in_order(outcome.run.stages) if stage not in seen]
            lines += [f"{outcome.label}:", *(f"  {cache.outline(stage)}" for stage in own)]
            seen.update(own)
        return lines

    def execute(self, cache: Cache) -> None:
        """Finish every entry, passing over for now any whose next stage another process holds."""
        waiting = False
        while pending := self._pending():
            for outcome, run in pending:
                try:
                    with outcome.recording():
                        for stage in run.stages:
                            cache.build(stage, wait=False)
                        out = cache.root / run.folder_name
                        outcome.metrics = run.publish(cache, out)
                        outcome.status, outcome.reason = "done", f"The model is in {out}"
                except Busy:
                    continue
                say(str(outcome))
                waiting = False
            if self._pending():
                if not waiting:
                    say("Waiting for stages that another process is running")
                waiting = True
                time.sleep(_RETRY_SECONDS)

    def _pending(self) -> list[tuple[Outcome, Run]]:
        return [(o, o.run) for o in self.outcomes if o.run and o.status == "pending"]
