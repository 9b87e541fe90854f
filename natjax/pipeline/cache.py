"""Stages, and the cache in which a result is named by what produced it."""

import json
import shlex
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from filelock import FileLock, Timeout

from natjax import __version__, spec
from natjax.console import say


@dataclass(frozen=True)
class Stage:
    """A piece of work. Its key hashes its fields, among them the stages that it needs."""

    # Code is not hashed: raise this whenever the stage's result changes.
    version: ClassVar[int] = 1

    @property
    def key(self) -> str:
        return f"{type(self).__name__.lower()}-{spec.fingerprint(self)}"

    def describe(self) -> str:
        raise NotImplementedError

    def run(self, folder: Path, cache: "Cache") -> None:
        """Fill `folder`, which may hold an interrupted attempt. What it needs is in the cache."""
        raise NotImplementedError

    def needs(self) -> list["Stage"]:
        return [child for child in spec.children(self).values() if isinstance(child, Stage)]


@dataclass(frozen=True)
class Cache:
    root: Path

    def path(self, stage: Stage) -> Path:
        return self.root / "stages" / stage.key

    def has(self, stage: Stage) -> bool:
        return self.path(stage).exists()

    def build(self, stage: Stage) -> Path:
        """The stage's folder, made first if need be."""
        for step in in_order([stage]):
            if not self.has(step):
                self._run(step)
        return self.path(stage)

    def _run(self, stage: Stage) -> None:
        done = self.path(stage)
        done.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(done.with_suffix(".lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            say(f"Waiting for another process to finish {stage.key}")
            lock.acquire()
        try:
            if self.has(stage):
                return
            say(stage.describe())
            partial = done.with_suffix(".partial")
            partial.mkdir(exist_ok=True)
            record = {"natjax": __version__, "commit": _commit(), "stage": spec.to_json(stage)}
            (partial / "stage.json").write_text(json.dumps(record, indent=2) + "\n")
            stage.run(partial, self)
            partial.rename(done)
        finally:
            lock.release()


def in_order(stages: list[Stage]) -> list[Stage]:
    """The stages and all that they need, each once and after its needs."""

    def walk(stage: Stage) -> Iterator[Stage]:
        for need in stage.needs():
            yield from walk(need)
        yield stage

    return list(dict.fromkeys(step for stage in stages for step in walk(stage)))


def _commit() -> str | None:
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists():
        return None
    described = subprocess.getoutput(
        f"git -C {shlex.quote(str(checkout))} describe --always --dirty"
    )
    return described if " " not in described else None
