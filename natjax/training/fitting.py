"""What a model takes from the text that it trains on, before any weight."""

import math

import numpy as np

from natjax.data.rows import Rows
from natjax.data.tagger import Encoded
from natjax.layers.bert import Bert
from natjax.models.encoders import Multilingual
from natjax.models.model import Model
from natjax.search.base import SLACK
from natjax.structs import Facts


def fitted(
    model: Model, text: Encoded, raw_targets: Rows, labels: tuple[str, ...], bert: Bert | None
) -> Model:
    source_N, target_N = text.sources.lengths, text.targets.lengths
    facts = Facts(
        labels,
        math.ceil(np.quantile(abs(target_N - source_N), 0.999)),
        float(np.quantile(target_N / source_N, 0.99)),
        len(text.tokenizer.suffixes),
        _languages(text),
        bert.width if bert else 0,
    )
    return model.fitted(facts).clone(
        vocabulary=text.tokenizer.size,
        stretch=_stretch(text),
        longest=int(source_N.max()),
        doubles=_doubles(raw_targets),  # a teacher stutters too
    )


def refitted(model: Model, text: Encoded) -> Model:
    """A trained model, with room for this text too."""
    if isinstance(encoder := model.encoder, Multilingual):
        encoder = encoder.clone(languages=(*dict.fromkeys(encoder.languages + _languages(text)),))
    longest = max(model.longest, int(text.sources.lengths.max()))
    return model.clone(encoder=encoder, stretch=max(model.stretch, _stretch(text)), longest=longest)


def _stretch(text: Encoded) -> float:
    ratio = np.quantile((text.targets.lengths - SLACK) / text.sources.lengths, 0.999)
    return max(math.ceil(ratio * 4) / 4, 1.5)


def _languages(text: Encoded) -> tuple[str, ...]:
    headings = np.unique(text.sources.ids[text.sources.offsets[:-1]])
    return tuple(name for name, token in text.tokenizer.languages.items() if token in headings)


def _doubles(targets: Rows) -> tuple[int, ...]:
    """The pieces that follow themselves at least once in a hundred times."""
    ids = np.asarray(targets.ids[:10_000_000])
    counts = np.bincount(ids)
    doubled = np.bincount(ids[1:][ids[1:] == ids[:-1]], minlength=len(counts))
    return tuple(np.flatnonzero(100 * doubled > counts).tolist())
