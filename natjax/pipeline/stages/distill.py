"""Sequence-level distillation (Kim and Rush 2016): the teacher writes the targets."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import jax
import numpy as np

from natjax import hosts
from natjax.console import progress, say
from natjax.data.rows import Rows, writing
from natjax.data.splicing import splice
from natjax.data.tagger import Encoded
from natjax.files import replacing
from natjax.inference.decoding import Decoding
from natjax.interruptions import Interruptions, stop
from natjax.pipeline.cache import Cache, Stage
from natjax.runtime import decoding_precision
from natjax.search.base import Search

if TYPE_CHECKING:
    from natjax.pipeline.stages.train import Train

# Sentences that each device translates between two saves.
SHARD_ON_CPU, SHARD_ON_ACCELERATOR = 1024, 16_384


@dataclass(frozen=True)
class Distill(Stage):
    version = 2
    collective = True

    teacher: "Train"
    search: Search

    def describe(self) -> str:
        return f"Distilling: {self.teacher.label} translates the training sources"

    def load(self, cache: Cache) -> Encoded:
        return self.teacher.data.load(cache)._replace(
            targets=Rows.load(cache.path(self) / "targets")
        )

    def tidy(self, folder: Path) -> None:
        shutil.rmtree(folder / "shards")

    def run(self, folder: Path, cache: Cache) -> None:
        text = self.teacher.data.load(cache)
        self._translate(folder / "shards", cache, text.sources, text.targets.__getitem__)
        hosts.on_first(lambda: _write(folder / "targets", _all(folder / "shards"), text))

    def _translate(
        self, shards: Path, cache: Cache, sources: Rows, instead: Callable[[int], list[int]]
    ) -> None:
        """`instead` gives the target of a source for which the teacher wrote nothing or ran on."""
        teacher = self.teacher.load(cache)
        decoding = Decoding(teacher, decoding_precision())
        params = decoding.prepare(teacher.trained.params)
        longest = self.teacher.data.load(cache).targets.lengths.max()

        def translate(indices: range) -> list[list[int]]:
            rows = decoding.translate(params, sources.take(indices), self.search)
            pairs = zip(indices, rows, strict=True)
            return [row if 1 < len(row) <= longest else instead(i) for i, row in pairs]

        def save(rows: list[list[int]], end: int) -> None:
            with replacing(shards / f"{end}.npz") as stream:
                shard = Rows.of(rows)
                np.savez(stream, ids=shard.ids, offsets=shard.offsets)

        hosts.on_first(lambda: shards.mkdir(exist_ok=True))
        done = hosts.on_first(lambda: max(_ends(shards), default=0))
        if done:
            say(f"  resuming from sentence {done}")
        each = SHARD_ON_CPU if jax.default_backend() == "cpu" else SHARD_ON_ACCELERATOR
        with progress("distilling", len(sources), done) as report, Interruptions() as caught:
            while done < len(sources):
                indices = range(done, done := min(done + each * jax.device_count(), len(sources)))
                hosts.on_first(partial(save, hosts.shared_out(translate, indices), done))
                report(done)
                if signal := max(hosts.gather(caught.signal)):
                    stop(signal, f"{done} translations")


@dataclass(frozen=True)
class DistillMore(Distill):
    """The pairs of `plain`, and after them spliced sources with the teacher's translations."""

    plain: Distill
    times: float  # as many spliced sources as real ones

    def describe(self) -> str:
        return f"Distilling: {self.teacher.label} translates {self.times:g} times as many, spliced"

    def load(self, cache: Cache) -> Encoded:
        return super().load(cache)._replace(sources=Rows.load(cache.path(self) / "sources"))

    def run(self, folder: Path, cache: Cache) -> None:
        text = self.plain.load(cache)
        sources = splice(text.sources, round(self.times * len(text.sources)))
        self._translate(folder / "shards", cache, sources, lambda index: [])

        def merge() -> None:
            shards = [*_all(folder / "shards")]
            kept = np.flatnonzero(np.concatenate([[], *(shard.lengths for shard in shards)]))
            targets = (shard.take(np.flatnonzero(shard.lengths)) for shard in shards)
            _write(folder / "sources", [text.sources, sources.take(kept)], text)
            _write(folder / "targets", [text.targets, *targets], text)

        hosts.on_first(merge)


def _ends(shards: Path) -> list[int]:
    """Where each shard ends, up to the first that is missing or damaged. Later ones are removed."""
    ends = [0]
    for path in sorted(shards.glob("[0-9]*.npz"), key=lambda path: int(path.stem)):
        try:
            is_next = ends[-1] + len(_read(path)) == int(path.stem)
        except Exception:  # damage can surface as nearly any error
            is_next = False
        if is_next:
            ends.append(int(path.stem))
        else:
            path.unlink()
    return ends[1:]


def _read(path: Path) -> Rows:
    with np.load(path) as arrays:
        return Rows(arrays["ids"], arrays["offsets"])


def _all(shards: Path) -> Iterator[Rows]:
    return (_read(shards / f"{end}.npz") for end in _ends(shards))


def _write(path: Path, parts: Iterable[Rows], text: Encoded) -> None:
    with writing(path, text.tokenizer.limit) as append:
        for part in parts:
            append(part)
