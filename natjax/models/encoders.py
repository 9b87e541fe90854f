"""Encoders that read more than plain pieces: a language token, BERT's states, or characters."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from natjax.errors import require, require_positive
from natjax.layers.consulting import ConsultingEncoderBlock
from natjax.layers.embedding import Embedding, sinusoids
from natjax.models.model import Encoder
from natjax.spec import part
from natjax.structs import BOS, PAD, Facts, Source


@part
class Multilingual(Encoder):
    """A source starts with the token of the language to write, which only the decoder sees.

    mBART and mRASP also name the source's language. Here the states depend on the text alone.
    """

    languages: tuple[str, ...] = ()  # that it has learned to write; training fills them in

    def __call__(self, embedding: Embedding, ids_BxS: jax.Array, context: Source | None) -> Source:
        language_B = ids_BxS[:, 0]
        unnamed_BxS = jnp.asarray(ids_BxS).at[:, 0].set(jnp.where(language_B == PAD, PAD, BOS))
        memory_BxSxD = super().__call__(embedding, unnamed_BxS, None).memory_BxSxD
        return Source(ids_BxS, memory_BxSxD, language_B=language_B)

    @nn.nowrap
    def fitted(self, facts: Facts) -> "Multilingual":
        return self.clone(languages=facts.languages)


@part
class BertEncoder(Encoder):
    """It attends to BERT's states, and hands them on for the decoder to do the same."""

    bert: str = "google-bert/bert-base-multilingual-cased"  # a name on Hugging Face, or a folder

    def __post_init__(self) -> None:
        fits = isinstance(self.stack.block, ConsultingEncoderBlock)
        require(fits, "A BertEncoder's stack needs a ConsultingEncoderBlock.")
        super().__post_init__()

    def __call__(self, embedding: Embedding, ids_BxS: jax.Array, context: Source | None) -> Source:
        memory_BxSxD = self.stack(embedding.sequence(ids_BxS), (ids_BxS != PAD)[:, None], context)
        return Source(ids_BxS, memory_BxSxD, context)


@part
class Convolutional(Encoder):
    """Convolutions over characters, max-pooled into segments (Lee, Cho and Hofmann 2017).

    arXiv:1610.03017. Departures: one highway layer, and the stack in place of their GRU.
    """

    widest: int = 8  # there are filters of each width up to this
    stride: int = 5

    def __post_init__(self) -> None:
        require_positive(self, "widest", "stride")
        super().__post_init__()

    @nn.compact
    def __call__(self, embedding: Embedding, ids_BxS: jax.Array, context: Source | None) -> Source:
        width, (rows, length) = self.stack.block.width, ids_BxS.shape
        padded_BxS = jnp.pad(ids_BxS, [(0, 0), (0, -length % self.stride)])
        real_BxSx1 = (padded_BxS != PAD)[..., None]
        letters = nn.Dense(width // 4, name="letters")(embedding.tokens(padded_BxS)) * real_BxSx1
        filters = [nn.Conv(width // 2, size + 1)(letters) for size in range(self.widest)]
        found = jax.nn.relu(jnp.concatenate(filters, -1)) * real_BxSx1
        pooled = found.reshape(rows, -1, self.stride, found.shape[-1]).max(2)
        x = nn.Dense(width, name="segments")(pooled)
        gate, new = jnp.split(nn.Dense(2 * width, name="highway")(x), 2, -1)
        x += jax.nn.sigmoid(gate) * (jax.nn.relu(new) - x)
        mask_BxS = real_BxSx1[:, :: self.stride, 0]
        memory_BxSxD = self.stack(x + sinusoids(x.shape[1], width), mask_BxS[:, None])
        return Source(ids_BxS, memory_BxSxD, pooled_BxS=mask_BxS)
