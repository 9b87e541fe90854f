"""mBART's text: a tokenizer that also knows monolingual text, and that text in instances."""

import heapq
import itertools
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from natjax.console import progress, say
from natjax.data.batching import Feed
from natjax.data.corpus import Corpus, Pairs, file_digest
from natjax.data.folders import monolingual_files
from natjax.data.noise import Denoising, Noising
from natjax.data.rows import Rows, writing
from natjax.data.streams import in_groups
from natjax.data.tagger import Encoded
from natjax.data.text import stream_lines
from natjax.data.tokenizer import Tokenizer, tidy
from natjax.errors import require, require_positive
from natjax.inference.splitting import joined
from natjax.models.encoders import Multilingual
from natjax.pipeline.cache import Cache, Stage
from natjax.pipeline.stages.tokenize import SAMPLE, Example, Tokenize
from natjax.structs import BOS, EOS


@dataclass(frozen=True)
class Monolingual:
    language: str
    digest: str
    lines: Callable[[], Iterable[str]] = field(compare=False, repr=False)  # blank ends a document

    @classmethod
    def beside(cls, corpus: Corpus) -> "tuple[Monolingual, ...]":
        """The folder's `mono.LANG` files. A side of the pairs stands in for a missing one."""
        found = {
            language: cls(language, corpus.digest, partial(_one_each, corpus, side))
            for side, language in enumerate(corpus.pair)
        }
        for language, path in monolingual_files(corpus).items():
            found[language] = cls(language, file_digest(path), partial(stream_lines, path))
        return tuple(found.values())


def _one_each(corpus: Corpus, side: int) -> Iterator[str]:
    """Parallel text is mostly shuffled, so each of its sentences is a document."""
    return itertools.chain.from_iterable((pair[side], "") for pair in corpus.train())


@dataclass(frozen=True)
class WithMonolingual(Tokenize):
    goes_with = Multilingual

    monolingual: tuple[Monolingual, ...] = ()
    passage: int = 1  # the most consecutive pairs in one example; a blank pair ends a document

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "passage")

    @property
    def keeps_lines(self) -> bool:
        return self.passage == 1

    def _learn(self, sample: Pairs) -> Tokenizer:
        lines, rng = sample.sources + sample.targets, random.Random(0)
        for text in self.monolingual:
            if text.digest != self.corpus.digest:
                filled = filter(str.strip, text.lines())
                lines += heapq.nsmallest(SAMPLE, filled, key=lambda _: rng.random())
        languages = dict.fromkeys([*self.corpus.pair, *(t.language for t in self.monolingual)])
        return Tokenizer.learn(lines, self.vocabulary, [*languages])

    def _examples(self, held_out: Pairs, counts: Counter[str]) -> Iterator[Example]:
        """Passages of every length up to the longest, so that single sentences are learned too."""
        rng, (source, target) = random.Random(0), self.corpus.pair
        numbered = enumerate(super()._examples(held_out, counts))
        for _, document in itertools.groupby(numbered, lambda pair: pair[1].line - pair[0]):
            examples = (example for _, example in document)
            while run := [*itertools.islice(examples, rng.randint(1, self.passage))]:
                yield run[-1]._replace(
                    source=joined([example.source for example in run], source),
                    target=joined([example.target for example in run], target),
                )


@dataclass(frozen=True)
class Pack(Stage):
    """A source is a language token and sentences with BOS between them. Its target is bare."""

    data: WithMonolingual
    noise: Denoising
    tests: str  # their digest, since their lines are left out

    @classmethod
    def of(cls, data: Tokenize, noise: Denoising) -> "Pack":
        require(isinstance(data, WithMonolingual), "Denoising needs text=WithMonolingual(...).")
        assert isinstance(data, WithMonolingual)
        return cls(data, noise, data.tests_digest)

    def describe(self) -> str:
        languages = ", ".join(text.language for text in self.data.monolingual)
        return f"Packing monolingual text: {languages}"

    def load(self, cache: Cache) -> Encoded:
        sides = {name: Rows.load(cache.path(self) / name) for name in ("sources", "targets")}
        return self.data.load(cache)._replace(sources=sides["sources"], targets=sides["targets"])

    def feed(self, cache: Cache, seed: int) -> Feed:
        return Noising(self.noise, self.data.load(cache).tokenizer.starts_word_V, seed)

    def noised(self, sources: Rows, tokenizer: Tokenizer) -> Rows:
        rng, starts_word_V = np.random.default_rng(0), tokenizer.starts_word_V
        return Rows.joined([self.noise(np.array(row), starts_word_V, rng) for row in sources])

    def run(self, folder: Path, cache: Cache) -> None:
        tokenizer, texts = self.data.load(cache).tokenizer, self.data.monolingual
        unseen, rng = self.data.unseen(self.data.val(cache)), np.random.default_rng(0)
        sizes = np.array([sum(len(line.strip()) for line in text.lines()) for text in texts])
        require(
            bool(sizes.all()), f"The monolingual {texts[sizes.argmin()].language} text is empty."
        )
        # The largest language is seen once an epoch, and the others more often.
        repeats = (sizes / sizes.max()) ** (self.noise.alpha - 1)
        with (
            writing(folder / "sources", tokenizer.size) as add_sources,
            writing(folder / "targets", tokenizer.size) as add_targets,
        ):
            for text, times in zip(texts, repeats, strict=True):
                lines = (line for line in text.lines() if tidy(line) not in unseen)
                heading, done = tokenizer.heading(text.language), 0
                with progress(f"packing {text.language}", None) as report:
                    for shard in in_groups(_instances(lines, tokenizer, self.noise.longest)):
                        counts = (times + rng.random(len(shard))).astype(int)
                        rows = [row for row, n in zip(shard, counts, strict=True) for _ in range(n)]
                        add_sources(Rows.of([[*heading, *row, EOS] for row in rows]))
                        add_targets(Rows.of([[*(i for i in row if i != BOS), EOS] for row in rows]))
                        report(done := done + len(shard))
                say(f"  {text.language}: {done} instances, each {times:.2f} times an epoch")


def _instances(lines: Iterable[str], tokenizer: Tokenizer, longest: int) -> Iterator[list[int]]:
    """Consecutive sentences of a document, as many as fit. A longer one is cut into several."""
    room = max(longest - 2, 1)  # beside the language token and EOS
    instance: list[int] = []
    for shard in in_groups(itertools.chain(lines, [""])):
        for *sentence, _ in tokenizer.encode([line.strip() for line in shard]):
            if instance and (not sentence or len(instance) + 1 + len(sentence) > room):
                yield instance
                instance = []
            while len(sentence) > room:
                yield sentence[:room]
                sentence = sentence[room:]
            instance += [BOS, *sentence] if instance else sentence
