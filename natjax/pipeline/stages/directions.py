"""mRASP's text: several language pairs, each in both directions, with words substituted."""

import itertools
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from natjax.console import say
from natjax.data.corpus import Corpus, Pairs, file_digest, parse_pair
from natjax.data.folders import brought
from natjax.data.sources import open_corpus
from natjax.data.substitution import Dictionary, Word, induce, read_dictionary
from natjax.data.tokenizer import Tokenizer, tidy
from natjax.errors import require
from natjax.models.encoders import Multilingual
from natjax.models.left_to_right import LeftToRight
from natjax.models.model import Model
from natjax.pipeline.stages.tokenize import Example, Tokenize, even_sample, usable


@dataclass(frozen=True)
class Directions(Tokenize):
    """`corpus` gives the validation and test sets. Its own pair need not be trained on."""

    goes_with = Multilingual

    # Each like en-de, or en-de=DATA where it has a corpus of its own. By default, that of `corpus`.
    pairs: tuple[str, ...] = ()
    substitution: float = 0.3  # ρ; each pair whose source changes is added once more
    # ρ for pairs of a substituted sentence and itself, which mRASP2 adds
    monolingual: float = 0.0
    corpora: tuple[Corpus, ...] = field(init=False)
    digests: tuple[str, ...] = field(init=False)  # of the tests, and of the user's dictionaries

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("substitution", "monolingual"):
            require(0 <= getattr(self, name) <= 1, f"Directions.{name} must be from 0 to 1.")
        object.__setattr__(self, "corpora", tuple(map(self._open, self.pairs)) or (self.corpus,))
        files = itertools.chain.from_iterable(map(_dictionaries, self.corpora))
        digests = (f"{pair} {file_digest(path)}" for path, pair in files)
        object.__setattr__(self, "digests", (self.tests_digest, *digests))
        require(
            set(self.corpus.pair) <= set(self.languages),
            f"text.pairs has {', '.join(self.languages)}, which do not cover --pair "
            f"{'-'.join(self.corpus.pair)}.",
        )

    def _open(self, entry: str) -> Corpus:
        pair, _, data = entry.strip().partition("=")
        if not data and set(parse_pair(pair)) == set(self.corpus.pair):
            return self.corpus
        # A table need not name its languages, so it would pass for any pair.
        require(bool(data or self.corpus.folder), f"Name the corpus of {pair}, as in {pair}=DATA.")
        return open_corpus(data or self.corpus.origin, pair)

    def check_model(self, model: Model) -> None:
        super().check_model(model)
        require(
            isinstance(model.decoder, LeftToRight),
            "Only a left-to-right decoder reads the language token that several directions need.",
        )

    @property
    def languages(self) -> list[str]:
        return sorted({language for corpus in self.corpora for language in corpus.pair})

    @property
    def keeps_lines(self) -> bool:
        return False

    def describe(self) -> str:
        pairs = ", ".join("-".join(corpus.pair) for corpus in self.corpora)
        return f"Learning up to {self.vocabulary} pieces from {pairs}, for both directions"

    def _learn(self, sample: Pairs) -> Tokenizer:
        samples = (line for corpus in self.corpora for pair in even_sample(corpus) for line in pair)
        return Tokenizer.learn([*dict.fromkeys(samples)], self.vocabulary, self.languages)

    def _examples(self, held_out: Pairs, counts: Counter[str]) -> Iterator[Example]:
        held, rng = self.unseen(held_out), random.Random(0)
        is_needed = self.substitution or self.monolingual
        swap = Dictionary(self._entries(held) if is_needed else ())
        for corpus in self.corpora:
            # A language in several pairs is restored no more often than the others.
            shares = [1 / sum(side in c.pair for c in self.corpora) for side in corpus.pair]
            for line, *texts, _ in usable(corpus, set(), counts):
                if not held.isdisjoint(map(tidy, texts)):
                    counts["held_out"] += 1
                    continue
                for side in (0, 1):
                    plain = Example(line, texts[side], texts[1 - side], corpus.pair[1 - side])
                    yield plain
                    yield from self._variants(plain, corpus.pair[side], shares[side], swap, rng)

    def _variants(
        self, plain: Example, language: str, share: float, swap: Dictionary, rng: random.Random
    ) -> Iterator[Example]:
        """Its source with words substituted: to translate, and in `share` of cases to restore."""
        same = plain._replace(target=plain.source, language=language)
        restoring = self.monolingual * (rng.random() < share)
        for example, rate in [(plain, self.substitution), (same, restoring)]:
            if (
                rate
                and (new := swap.substituted(plain.source, language, rate, rng)) != plain.source
            ):
                yield example._replace(source=new)

    def _entries(self, held: set[str]) -> Iterator[tuple[Word, Word]]:
        for corpus in self.corpora:
            found = [(pair, read_dictionary(path)) for path, pair in _dictionaries(corpus)]
            if not found:
                sample = Pairs.of(
                    pair for pair in even_sample(corpus) if held.isdisjoint(map(tidy, pair))
                )
                found = [(corpus.pair, induce(sample))]
            for (one, other), entries in found:
                say(f"  {len(entries)} entries in the {one}-{other} dictionary")
                yield from (((one, word), (other, meaning)) for word, meaning in entries)


def _dictionaries(corpus: Corpus) -> Iterator[tuple[Path, tuple[str, str]]]:
    for one, other in (corpus.pair, corpus.pair[::-1]):
        if path := brought(corpus, f"dictionary.{one}-{other}.txt"):
            yield path, (one, other)
