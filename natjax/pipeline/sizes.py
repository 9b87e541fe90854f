"""The common sizes, and the defaults that follow from a size and a corpus."""

import dataclasses
from dataclasses import dataclass

from natjax.data.corpus import Corpus
from natjax.layers.block import Block
from natjax.layers.transformer import Stack
from natjax.models.model import Encoder
from natjax.pipeline.stages import Tokenize
from natjax.training.schedule import Schedule

_MAX_EPOCHS = 60
_PAIR_TOKENS = 40


@dataclass(frozen=True)
class Size:
    label: str
    block: Block
    layers: int  # in the encoder, and again in the decoder
    vocabulary: int  # at most
    examples: int  # sentence pairs that a Transformer of this size trains on, repeats included
    schedule: Schedule

    def stack(self, layers: int | None = None) -> Stack:
        return Stack(self.block, layers or self.layers)

    def encoder(self) -> Encoder:
        return Encoder(self.stack())

    @property
    def is_toy(self) -> bool:
        return self.label == "toy"

    @property
    def is_published(self) -> bool:
        """Whether systems take their papers' configurations, and not those for a short run."""
        return self.label in ("base", "large")

    def tokenize(self, corpus: Corpus) -> Tokenize:
        return Tokenize(corpus, self.pieces(corpus.size))

    def pieces(self, pairs: int) -> int:
        """A piece for every five pairs: rarer pieces are seen too seldom to be learned."""
        return min(int(max(round(pairs / 5, -3), 1000)), self.vocabulary)

    @property
    def steps(self) -> int:
        """About twice a Transformer's updates, whatever the text and however it is batched."""
        return self.examples * _PAIR_TOKENS // self.schedule.batch_tokens

    def by_steps(self) -> Schedule:
        return dataclasses.replace(self.schedule, steps=self.steps)

    def scheduled(self, data: Tokenize, longer: float = 1) -> Schedule:
        """The size's schedule, `longer` times as long as a Transformer's on this corpus."""
        epochs = min(self.examples / max(data.corpus.size, 1), _MAX_EPOCHS)
        return dataclasses.replace(self.schedule, epochs=float(max(round(epochs * longer), 1)))


SIZES = {
    size.label: size
    for size in [
        Size(
            "toy",
            Block(64, 128, 4),
            2,
            1000,
            16_000,
            # One validation: BLEU against one of many right translations cannot rank weights.
            Schedule(batch_tokens=768, shapes=1, learning_rate=0.014, validations=1),
        ),
        Size("tiny", Block(128, 256, 4, 0.1), 4, 8000, 290_000, Schedule()),
        Size(
            "small",
            Block(256, 1024, 4, 0.1),
            3,
            16_000,
            1_000_000,
            Schedule(batch_tokens=4096, learning_rate=3e-3, validations=10),
        ),
        Size(
            "base",
            Block(512, 2048, 8, 0.1),
            6,
            32_000,
            90_000_000,
            Schedule(batch_tokens=16_384, learning_rate=1.5e-3, validations=20),
        ),
        Size(
            "large",
            Block(1024, 4096, 16, 0.2),
            6,
            32_000,
            180_000_000,
            Schedule(batch_tokens=16_384, learning_rate=1e-3, validations=20),
        ),
    ]
}
