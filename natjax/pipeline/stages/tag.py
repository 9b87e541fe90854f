"""The stage that aligns or parses the targets that a model will really train on."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from natjax.console import progress
from natjax.data.corpus import file_digest
from natjax.data.folders import brought
from natjax.data.rows import Rows, writing
from natjax.data.streams import in_groups
from natjax.data.tagger import Encoded, Tagger
from natjax.errors import UserError
from natjax.pipeline.cache import Cache, Stage
from natjax.pipeline.stages.distill import Distill
from natjax.pipeline.stages.outside import Outside
from natjax.pipeline.stages.tokenize import Tokenize

_SHARD = 1000


@dataclass(frozen=True)
class Tag(Stage):
    tagger: Tagger
    data: Tokenize
    distilled: Distill | Outside | None
    digest: str | None = None  # of the user's own file, if there is one
    file: Path | None = field(default=None, compare=False)

    @classmethod
    def of(cls, tagger: Tagger, data: Tokenize, distilled: Distill | Outside | None) -> "Tag":
        """The user's own tags describe the raw targets, so with them there is no distillation."""
        file = brought(data.corpus, tagger.file_name(data.corpus.pair))
        return (
            cls(tagger, data, None, file_digest(file), file)
            if file
            else cls(tagger, data, distilled)
        )

    def describe(self) -> str:
        if self.file:
            return f"Reading {self.file.name}, which describes the raw targets: no distillation"
        return f"{self.tagger.describe()} the {'distilled' if self.distilled else 'raw'} targets"

    def check(self) -> None:
        if self.file is None:
            self.tagger.check(self.data.corpus)
            return
        self.data.check_beside(self.file)

    def needs(self) -> list[Stage]:
        return [self.distilled or self.data]

    def load(self, cache: Cache) -> tuple[Rows, tuple[str, ...]]:
        labels = json.loads((cache.path(self) / "labels.json").read_text())
        return Rows.load(cache.path(self) / "tags"), tuple(labels)

    def run(self, folder: Path, cache: Cache) -> None:
        self.check()
        text, done = (self.distilled or self.data).load(cache), 0
        labels: dict[str, int] = {}
        with writing(folder / "tags") as append, progress("tagging", len(text.targets)) as report:
            tags = self._read(text, cache, labels) if self.file else self.tagger.make(text, labels)
            for shard in in_groups(tags, _SHARD):
                append(Rows.joined(shard))
                report(done := done + len(shard))
        made = Rows.load(folder / "tags")
        assert np.array_equal(made.offsets, text.targets.offsets), (
            "each target token needs its tags"
        )
        (folder / "labels.json").write_text(json.dumps([*labels]))

    def _read(self, text: Encoded, cache: Cache, labels: dict[str, int]) -> Iterator[np.ndarray]:
        assert self.file is not None
        for index, (wanted, line) in enumerate(self.data.beside(self.file, cache)):
            source, target = (
                text.tokenizer.pieces(side[index]) for side in (text.sources, text.targets)
            )
            try:
                yield self.tagger.read(line, source, target, labels)
            except UserError as error:
                raise UserError(f"{self.file}, line {wanted + 1}: {error}") from None
