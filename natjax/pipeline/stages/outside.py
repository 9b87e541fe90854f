"""Distillation from translations that an outside system made."""

from dataclasses import dataclass, field
from pathlib import Path

from natjax.console import say
from natjax.data.corpus import file_digest
from natjax.data.folders import brought
from natjax.data.rows import Rows, writing
from natjax.data.streams import in_groups
from natjax.data.tagger import Encoded
from natjax.pipeline.cache import Cache, Stage
from natjax.pipeline.stages.tokenize import Tokenize


@dataclass(frozen=True)
class Outside(Stage):
    """A blank or overlong translation gives way to the corpus's own."""

    data: Tokenize
    digest: str
    file: Path = field(compare=False)

    @staticmethod
    def file_in(data: Tokenize) -> Path | None:
        return brought(data.corpus, "train.{}-{}.distilled".format(*data.corpus.pair))

    @classmethod
    def of(cls, data: Tokenize) -> "Outside | None":
        file = cls.file_in(data)
        return cls(data, file_digest(file), file) if file else None

    def describe(self) -> str:
        return f"Reading the translations in {self.file.name}"

    def check(self) -> None:
        self.data.check_beside(self.file)

    def load(self, cache: Cache) -> Encoded:
        return self.data.load(cache)._replace(targets=Rows.load(cache.path(self) / "targets"))

    def run(self, folder: Path, cache: Cache) -> None:
        self.check()
        text, unusable = self.data.load(cache), 0
        lines = enumerate(line.strip() for _, line in self.data.beside(self.file, cache))
        with writing(folder / "targets", text.tokenizer.limit) as append:
            for shard in in_groups(lines):
                rows = text.tokenizer.encode_targets([line for _, line in shard])
                for at, (index, _) in enumerate(shard):
                    if not 1 < len(rows[at]) <= self.data.max_length:
                        rows[at], unusable = text.targets[index], unusable + 1
                append(Rows.of(rows))
        if unusable:
            say(f"  {unusable} were blank or too long, and the corpus's own stand in for them")
