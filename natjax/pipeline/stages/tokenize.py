"""The first stage: a tokenizer, and the training pairs as ids on the disk."""

import itertools
import json
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from natjax.console import progress, say
from natjax.data.corpus import Corpus, Pairs, text_digest
from natjax.data.rows import Rows, writing
from natjax.data.stems import open_tokenizer
from natjax.data.streams import ahead, in_groups
from natjax.data.tagger import Encoded
from natjax.data.text import stream_lines
from natjax.data.tokenizer import Tokenizer, tidy
from natjax.errors import require, require_positive
from natjax.heads.suffix import StemSuffix
from natjax.inference.folder import ModelFolder
from natjax.models.encoders import Multilingual
from natjax.models.model import Model
from natjax.pipeline.cache import Cache, Stage

SAMPLE = 250_000  # pairs that the tokenizer learns from
_HELD_OUT = 1000
_SETTINGS = "tokenizer.json"


class Example(NamedTuple):
    line: int
    source: str
    target: str
    language: str  # the target's


@dataclass(frozen=True)
class Tokenize(Stage):
    """Learn the tokenizer, and encode the training pairs that are neither empty nor too long."""

    version = 2
    # The head or encoder that this text needs, and that no other text fits.
    goes_with: ClassVar[type | None] = None

    corpus: Corpus
    vocabulary: int
    max_length: int = 128  # pieces a side, with EOS

    def __post_init__(self) -> None:
        require_positive(self, "vocabulary", "max_length")

    def describe(self) -> str:
        return f"Learning up to {self.vocabulary} pieces from {self.corpus.label}"

    def load(self, cache: Cache) -> Encoded:
        folder = cache.path(self)
        settings = json.loads(path.read_text()) if (path := folder / _SETTINGS).exists() else {}
        tokenizer = open_tokenizer((folder / "tokenizer.model").read_bytes(), settings)
        return Encoded(
            self.corpus, tokenizer, Rows.load(folder / "sources"), Rows.load(folder / "targets")
        )

    def check_model(self, model: Model) -> None:
        for part, kind in [(model.head, StemSuffix), (model.encoder, Multilingual)]:
            require(
                isinstance(part, kind) == (kind is self.goes_with),
                f"{type(part).__name__} does not fit the text of {type(self).__name__}. "
                "Stems go with a StemSuffix head, and language tokens with a Multilingual encoder.",
            )

    def origin(self) -> ModelFolder | None:
        """The model whose tokenizer this is, if training goes on from one."""
        return None

    @property
    def keeps_lines(self) -> bool:
        """Whether each example is one line of the corpus, in order."""
        return True

    def check_beside(self, file: Path) -> None:
        """Refuse a user's file that does not have a line for each training pair."""
        require(
            self.keeps_lines, f"{file} describes single pairs, and this model trains on others."
        )
        lines, pairs = sum(1 for _ in stream_lines(file)), self.corpus.size
        require(
            lines == pairs,
            f"{file} has {lines} lines but there are {pairs} training pairs. "
            "It needs one line for each, even for an empty pair.",
        )

    def beside(self, file: Path, cache: Cache) -> Iterator[tuple[int, str]]:
        """That file's line for each encoded pair, with its number from 0."""
        is_kept = np.zeros(self.corpus.size, bool)
        is_kept[np.load(cache.path(self) / "lines.npy")] = True
        return itertools.compress(enumerate(stream_lines(file)), is_kept)

    def val(self, cache: Cache) -> Pairs:
        """The corpus's validation pairs, or those held out in their place."""
        return Pairs(*json.loads((cache.path(self) / "val.json").read_text()))

    def unseen(self, held_out: Pairs) -> set[str]:
        """Validation and test lines, tidied, for keeping out of any text that is added."""
        splits = held_out, self.corpus.val, *self.corpus.tests.values()
        return {tidy(line) for pairs in splits for side in pairs for line in side} - {""}

    @property
    def tests_digest(self) -> str:
        return text_digest(*itertools.chain(*self.corpus.tests.values()))

    def run(self, folder: Path, cache: Cache) -> None:
        sample, held_out = self._sample()
        tokenizer = self._learn(sample)
        (folder / "tokenizer.model").write_bytes(tokenizer.model)
        if tokenizer.settings:
            (folder / _SETTINGS).write_text(json.dumps(tokenizer.settings))
        (folder / "val.json").write_text(
            json.dumps(held_out if held_out.sources else self.corpus.val)
        )

        counts = Counter(pieces=tokenizer.size, pairs=0, empty=0, too_long=0, held_out=0)
        lines = []
        with (
            writing(folder / "sources", tokenizer.size) as add_sources,
            writing(folder / "targets", tokenizer.limit) as add_targets,
            progress("tokenizing", self.corpus.size) as report,
        ):
            for shard in ahead(in_groups(self._examples(held_out, counts))):
                numbers, *sides, languages = zip(*shard, strict=True)
                sources = Rows.of(tokenizer.encode_sources(sides[0], languages))
                targets = Rows.of(tokenizer.encode_targets(sides[1]))
                kept = np.flatnonzero(
                    np.maximum(sources.lengths, targets.lengths) <= self.max_length
                )
                add_sources(sources.take(kept))
                add_targets(targets.take(kept))
                lines.append(np.array(numbers)[kept])
                counts["pairs"] += len(kept)
                counts["too_long"] += len(shard) - len(kept)
                report(numbers[-1] + 1)
        require(
            counts["pairs"] > 0,
            f"Every training pair is longer than {self.max_length} pieces. Put one sentence on "
            "each line, or raise the limit with --set data.max_length=N.",
        )
        np.save(folder / "lines.npy", np.concatenate(lines))
        (folder / "counts.json").write_text(json.dumps(counts))
        say(
            f"  {tokenizer.size} pieces, {counts['pairs']} pairs; left out {counts['empty']} empty "
            f"and {counts['too_long']} longer than {self.max_length} pieces"
        )

    def _sample(self) -> tuple[Pairs, Pairs]:
        """The pairs that the tokenizer learns from, and any that are held out."""
        sample = even_sample(self.corpus)
        held = {} if self.corpus.val.sources else _held_out(sample, self.corpus.label)
        return Pairs.of(pair for pair in sample if pair[0] not in held), Pairs.of(held.items())

    def _learn(self, sample: Pairs) -> Tokenizer:
        return Tokenizer.learn(sample.sources + sample.targets, self.vocabulary)

    def _examples(self, held_out: Pairs, counts: Counter[str]) -> Iterator[Example]:
        return usable(self.corpus, set(held_out.sources), counts)


def even_sample(corpus: Corpus) -> list[Sequence[str]]:
    chosen = np.random.default_rng(0).random(corpus.size) * corpus.size < SAMPLE
    sample = [p for p in itertools.compress(corpus.train(), chosen) if all(map(str.strip, p))]
    require(bool(sample), f"{corpus.label} has no training pair with text on both sides.")
    return sample


def usable(corpus: Corpus, held_out: set[str], counts: Counter[str]) -> Iterator[Example]:
    for number, (source, target) in enumerate(corpus.train()):
        if not (source.strip() and target.strip()):
            counts["empty"] += 1
        elif source in held_out:  # with all its repeats, so that none leaks
            counts["held_out"] += 1
        else:
            yield Example(number, source, target, corpus.pair[1])


def _held_out(pairs: list[Sequence[str]], label: str) -> dict[str, str]:
    """A twentieth of the sources, each with a target."""
    targets = {pair[0]: pair[1] for pair in pairs}
    require(len(targets) > 1, f"{label} has too few sentence pairs to train and validate on.")
    count = min(max(len(targets) // 20, 1), _HELD_OUT)
    return {source: targets[source] for source in random.Random(0).sample(list(targets), count)}
