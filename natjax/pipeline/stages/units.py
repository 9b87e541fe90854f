"""Text in other units than pieces of words."""

from dataclasses import dataclass

from natjax.data.corpus import Pairs
from natjax.data.stems import StemTokenizer, splitter
from natjax.data.tokenizer import Tokenizer
from natjax.errors import require_positive
from natjax.heads.suffix import StemSuffix
from natjax.pipeline.stages.tokenize import Tokenize


@dataclass(frozen=True)
class Characters(Tokenize):
    def describe(self) -> str:
        return f"Spelling {self.corpus.label} in characters"

    def _learn(self, sample: Pairs) -> Tokenizer:
        return Tokenizer.learn(sample.sources + sample.targets, self.vocabulary, kind="char")


@dataclass(frozen=True)
class Stems(Tokenize):
    goes_with = StemSuffix

    suffixes: int = 512  # at most

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "suffixes")

    def describe(self) -> str:
        return f"{super().describe()}, with the targets' suffixes apart"

    def check(self) -> None:
        splitter(self.corpus.pair[1])

    def _learn(self, sample: Pairs) -> Tokenizer:
        return StemTokenizer.fitted(*sample, self.vocabulary, self.corpus.pair[1], self.suffixes)
