"""Stages, and the cache in which a result is named by what produced it."""

import json
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from filelock import FileLock, Timeout

from natjax import __version__, files, hosts, spec
from natjax.console import say
from natjax.errors import Busy
from natjax.runtime import configure


@dataclass(frozen=True)
class Stage:
    """A piece of work. Its key hashes its fields, among them the stages that it needs."""

    # Code is not hashed: raise this whenever the stage's result changes.
    version: ClassVar[int] = 1
    # Whether `run` is called on every host. Otherwise the first runs it and the others wait.
    collective: ClassVar[bool] = False

    @property
    def key(self) -> str:
        return f"{type(self).__name__.lower()}-{spec.fingerprint(self)}"

    def describe(self) -> str:
        raise NotImplementedError

    def check(self) -> None:
        """Raise what `run` is sure to raise, before the stages ahead of it take their hours."""

    def run(self, folder: Path, cache: "Cache") -> None:
        """Fill `folder`, which may hold an interrupted attempt. What it needs is in the cache."""
        raise NotImplementedError

    def tidy(self, folder: Path) -> None:
        """Remove from the finished folder what only resuming would have needed."""

    def needs(self) -> list["Stage"]:
        return [child for child in spec.children(self).values() if isinstance(child, Stage)]


@dataclass(frozen=True)
class Cache:
    root: Path

    def __post_init__(self) -> None:
        configure()

    def path(self, stage: Stage) -> Path:
        return self.root / "stages" / stage.key

    def has(self, stage: Stage) -> bool:
        return self.path(stage).exists()

    def outline(self, stage: Stage) -> str:
        return f"{'cached' if self.has(stage) else 'to run'}  {stage.describe()}"

    def check(self, stages: Sequence[Stage]) -> None:
        def check_each() -> None:
            for stage in in_order(stages):
                if not self.has(stage):
                    stage.check()

        hosts.on_first(check_each)

    def build(self, stage: Stage, wait: bool = True) -> Path:
        """The stage's folder, made first if need be. Raises `Busy` if told not to wait."""
        for step in in_order([stage]):
            self._run(step, wait)
        return self.path(stage)

    @contextmanager
    def lock(self, name: str, wait: bool = True) -> Iterator[None]:
        lock = FileLock(self.root / "stages" / f"{name}.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            if not wait:
                raise Busy(name) from None
            say(f"Waiting for another process to finish {name}")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _run(self, stage: Stage, wait: bool) -> None:
        done = self.path(stage)
        partial = done.with_suffix(".partial")

        def begin() -> bool:
            if not done.exists():
                held.enter_context(self.lock(stage.key, wait))
            if done.exists():
                return False
            say(stage.describe())
            partial.mkdir(exist_ok=True)
            record = {"natjax": __version__, "commit": _commit(), "stage": spec.to_json(stage)}
            (partial / "stage.json").write_text(json.dumps(record, indent=2) + "\n")
            return True

        def finish() -> None:
            if not stage.collective:
                stage.run(partial, self)
            files.flush(partial)
            partial.rename(done)
            stage.tidy(done)

        with ExitStack() as held:
            if hosts.on_first(begin):
                if stage.collective:
                    stage.run(partial, self)
                hosts.on_first(finish)


def in_order(stages: Sequence[Stage]) -> list[Stage]:
    """The stages and all that they need, each once and after its needs."""
    ordered: dict[Stage, None] = {}

    def visit(stage: Stage) -> None:
        if stage not in ordered:
            for need in stage.needs():
                visit(need)
            ordered[stage] = None

    for stage in stages:
        visit(stage)
    return list(ordered)


def _commit() -> str | None:
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists():
        return None
    described = subprocess.getoutput(
        f"git -C {shlex.quote(str(checkout))} describe --always --dirty"
    )
    return described if " " not in described else None
