"""The first stage: a tokenizer, and the training pairs as ids on the disk."""

import itertools
import json
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from natjax.console import progress, say
from natjax.data.batching import ahead, in_groups
from natjax.data.corpus import Corpus, Pairs
from natjax.data.rows import Rows, writing
from natjax.data.tagger import Encoded
from natjax.data.tokenizer import Tokenizer
from natjax.errors import require, require_positive
from natjax.pipeline.cache import Cache, Stage

_SAMPLE = 250_000  # pairs that the tokenizer learns from
_SHARD = 10_000
_HELD_OUT = 1000


@dataclass(frozen=True)
class Tokenize(Stage):
    """Learn the tokenizer, and encode the training pairs that are neither empty nor too long."""

    version = 2

    corpus: Corpus
    vocabulary: int
    max_length: int = 128  # pieces a side, with EOS

    def __post_init__(self) -> None:
        require_positive(self, "vocabulary", "max_length")

    def describe(self) -> str:
        return f"Learning up to {self.vocabulary} pieces from {self.corpus.label}"

    def load(self, cache: Cache) -> Encoded:
        folder = cache.path(self)
        tokenizer = Tokenizer((folder / "tokenizer.model").read_bytes())
        return Encoded(
            self.corpus, tokenizer, Rows.load(folder / "sources"), Rows.load(folder / "targets")
        )

    def lines(self, cache: Cache) -> np.ndarray:
        """Each encoded pair's place in the corpus, from 0."""
        return np.load(cache.path(self) / "lines.npy")

    def val(self, cache: Cache) -> Pairs:
        """The corpus's validation pairs, or those held out in their place."""
        return Pairs(*json.loads((cache.path(self) / "val.json").read_text()))

    def run(self, folder: Path, cache: Cache) -> None:
        tokenizer, held_out = self._learn()
        (folder / "tokenizer.model").write_bytes(tokenizer.model)
        (folder / "val.json").write_text(
            json.dumps(held_out if held_out.sources else self.corpus.val)
        )

        counts = Counter(pieces=tokenizer.size, pairs=0, empty=0, too_long=0, held_out=0)
        lines = []
        with (
            writing(folder / "sources", tokenizer.size) as add_sources,
            writing(folder / "targets", tokenizer.size) as add_targets,
            progress("tokenizing", self.corpus.size) as report,
        ):
            for shard in ahead(in_groups(self._usable(set(held_out.sources), counts), _SHARD)):
                numbers, *sides = zip(*shard, strict=True)
                sources, targets = (Rows.of(tokenizer.encode(side)) for side in sides)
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

    def _learn(self) -> tuple[Tokenizer, Pairs]:
        """The tokenizer and any held-out pairs, both from one even sample of the corpus."""
        corpus = self.corpus
        chosen = np.random.default_rng(0).random(corpus.size) * corpus.size < _SAMPLE
        sample = [p for p in itertools.compress(corpus.train(), chosen) if all(map(str.strip, p))]
        require(bool(sample), f"{corpus.label} has no training pair with text on both sides.")
        held = {} if corpus.val.sources else _held_out(sample, corpus.label)
        text = Pairs.of(pair for pair in sample if pair[0] not in held)
        return Tokenizer.learn(text.sources + text.targets, self.vocabulary), Pairs.of(held.items())

    def _usable(self, held_out: set[str], counts: Counter[str]) -> Iterator[tuple[int, str, str]]:
        for number, (source, target) in enumerate(self.corpus.train()):
            if not (source.strip() and target.strip()):
                counts["empty"] += 1
            elif source in held_out:  # with all its repeats, so that none leaks
                counts["held_out"] += 1
            else:
                yield number, source, target


def _held_out(pairs: list[Sequence[str]], label: str) -> dict[str, str]:
    """A twentieth of the sources, each with a target."""
    targets = {pair[0]: pair[1] for pair in pairs}
    require(len(targets) > 1, f"{label} has too few sentence pairs to train and validate on.")
    count = min(max(len(targets) // 20, 1), _HELD_OUT)
    return {source: targets[source] for source in random.Random(0).sample(list(targets), count)}
