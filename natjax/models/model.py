"""The one model class: a shared embedding, an encoder and a decoder."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from natjax.data.tagger import Tagger
from natjax.errors import require
from natjax.heads.base import Head
from natjax.layers.consulting import Consulting
from natjax.layers.embedding import Embedding, Shortlisted
from natjax.layers.transformer import Stack
from natjax.spec import children, part, rewrite
from natjax.structs import PAD, Batch, Facts, Output, Params, Source, Terms, differs_from_last


@part
class Encoder(nn.Module):
    stack: Stack

    def __call__(self, embedding: Embedding, ids_BxS: jax.Array, context: Source | None) -> Source:
        return Source(ids_BxS, self.stack(embedding.sequence(ids_BxS), (ids_BxS != PAD)[:, None]))

    @nn.nowrap
    def fitted(self, facts: Facts) -> "Encoder":
        """This encoder, made to suit its corpus."""
        return self


class Decoder(nn.Module):
    """What a model asks of its decoder."""

    stack: Stack
    head: Head

    def __call__(
        self, embedding: Embedding, source: Source, batch: Batch, progress: jax.Array
    ) -> Output:
        """The training pass. `progress` runs from 0 to 1 over the phase."""
        raise NotImplementedError

    def score(self, embedding: Embedding, source: Source, target_NxT: jax.Array) -> jax.Array:
        """log p(target | source) for each row, or the decoder's estimate of it."""
        raise NotImplementedError

    @nn.nowrap
    def check(self) -> None:
        """Refuse parts that do not fit together."""

    @nn.nowrap
    def warm_up(self) -> "tuple[Decoder, float] | None":
        """A simpler decoder to train first, and its share of the run."""
        return None

    @property
    def tagger(self) -> Tagger | None:
        """What makes the tags that a training batch must have."""
        return None

    @nn.nowrap
    def fitted(self, facts: Facts) -> "Decoder":
        """This decoder, made to suit its corpus."""
        return self

    @property
    def multiple(self) -> int:
        """What the width of a target array must be a multiple of."""
        return 1

    @property
    def upsampling(self) -> float:
        """Slots that the decoder runs for each token of the source, roughly."""
        return 1


@part
class Model(nn.Module):
    """Training fills in `vocabulary`, `stretch`, `longest` and `doubles` from the corpus."""

    encoder: Encoder
    decoder: Decoder
    vocabulary: int = 0
    stretch: float = 2.0  # how many times longer than its source a target may be
    longest: int = 128  # source, in pieces with EOS; a longer line is translated in parts
    doubles: tuple[int, ...] = ()  # pieces that real text repeats, such as digits
    sampled_softmax: bool = False  # in training only, where it saves most of the output layer

    def setup(self) -> None:
        width = self.encoder.stack.block.width
        shape = self.vocabulary, width
        table_VxD = self.param("embedding", nn.initializers.normal(width**-0.5), shape)
        self.shared = Embedding(table_VxD, self.get_variable("params", "output", table_VxD))

    def __call__(self, batch: Batch, progress: jax.Array) -> Terms:
        """The terms of the training loss."""
        return self.terms(self.for_loss(batch), self.read(batch), batch, progress)

    def terms(
        self, embedding: Embedding, source: Source, batch: Batch, progress: jax.Array
    ) -> Terms:
        states, target, terms, mask = self.decoder(embedding, source, batch, progress)
        return self.decoder.head.terms(embedding, states, target, mask) | terms

    def for_loss(self, batch: Batch) -> Embedding:
        if self.sampled_softmax and self.has_rng("dropout"):
            return self.shared.sampled(batch.target_BxT, self.make_rng("dropout"))
        return self.shared

    @property
    def head(self) -> Any:
        """The decoder's, for a search or an objective that has checked its kind."""
        return self.decoder.head

    def encode(self, ids_BxS: jax.Array, context: Source | None = None) -> Source:
        return self.encoder(self.shared, ids_BxS, context)

    def read(self, batch: Batch) -> Source:
        return self.encode(batch.source_BxS, batch.context)

    def shortlisted(self, source: Source) -> Embedding:
        """What a search writes with: `shared`, narrowed if the weights came with a shortlist."""
        shortlist: Any = self.get_variable("params", "shortlist")
        return Shortlisted.of(self.shared, shortlist, source.ids_BxS) if shortlist else self.shared

    def score(
        self, source_BxS: jax.Array, target_NxT: jax.Array, context: Source | None = None
    ) -> jax.Array:
        return self.decoder.score(self.shared, self.encode(source_BxS, context), target_NxT)

    @nn.nowrap
    def fitted(self, facts: Facts) -> "Model":
        decoder = self.decoder.fitted(facts).clone(head=self.decoder.head.fitted(facts))
        model = self.clone(encoder=self.encoder.fitted(facts), decoder=decoder)
        return rewrite(model, Consulting, bert_width=facts.bert_width)

    @nn.nowrap
    def stutters(self, tokens: jax.Array) -> jax.Array:
        """The tokens that repeat the one before, where real text would not."""
        return ~differs_from_last(tokens) & ~jnp.isin(tokens, jnp.array(self.doubles, int))

    @nn.nowrap
    def phases(self) -> "list[tuple[Model, float]]":
        """The models that training goes through, each with its share of the run."""
        warm_up = self.decoder.warm_up()
        if warm_up is None:
            return [(self, 1.0)]
        return [(self.clone(decoder=warm_up[0]), warm_up[1]), (self, 1 - warm_up[1])]

    @nn.nowrap
    def check(self) -> None:
        """Refuse parts that do not fit together, before anything compiles."""
        width = self.encoder.stack.block.width

        def visit(node: object, path: str, seen: dict[int, str]) -> None:
            if isinstance(node, Stack):
                # Linen would tie their weights, which a model folder cannot show.
                first = seen.setdefault(id(node), path)
                require(first == path, f"{first} and {path} are one object. Make a Stack for each.")
                require(
                    node.block.width == width,
                    f"{path} has width {node.block.width} but model.encoder.stack has {width}. "
                    "Change them together with --set size.block.width=N.",
                )
            if isinstance(node, Consulting):
                require(
                    hasattr(self.encoder, "bert"),
                    f"{path} attends to BERT, which needs a BertEncoder and not "
                    f"{type(self.encoder).__name__}.",
                )
            for name, child in children(node).items():
                visit(child, f"{path}.{name}", seen)

        for phase, _ in self.phases():
            visit(phase, "model", {})
            phase.decoder.check()


class Trained(NamedTuple):
    model: Model
    params: Params

    @property
    def weights(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self.params))
