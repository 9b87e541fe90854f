"""Models with random weights, for timing sizes that take days to train."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import natjax
from natjax.beam import Step
from natjax.data.shortlist import Shortlist
from natjax.data.tagger import Encoded
from natjax.inference.folder import ModelFolder
from natjax.inference.translator import Translator
from natjax.models.model import Trained
from natjax.pipeline.experiment import Experiment
from natjax.search.base import SLACK, Search
from natjax.search.left_to_right import Beam, Greedy
from natjax.spec import part
from natjax.structs import Batch, Hypotheses
from natjax.training.step import complete

_STRETCH = 1.5


@part
@dataclass(frozen=True)
class Forced(Beam):
    """Random weights all but never write EOS, so an output is as long as its limit."""

    ratio: float = 1.0  # of that to the source's length

    def run(self, step: Step, state: Any, limit_B: jax.Array, width: int) -> Hypotheses:
        source_B = jnp.floor(jnp.maximum(limit_B - SLACK, 0) / _STRETCH)
        search = Beam(self.beams) if self.beams > 1 else Greedy()
        return search.run(step, state, jnp.round(self.ratio * source_B).astype(int), width)


def folder(experiment: Experiment, text: Encoded, ratio: float, shortlisted: bool) -> ModelFolder:
    """The model with its first search, or with greedy and beam search at this length `ratio`."""
    model = experiment.model.clone(vocabulary=text.tokenizer.size, stretch=_STRETCH, longest=1024)
    ids = jax.ShapeDtypeStruct((1, 8), np.int32)
    rng, shapes = np.random.default_rng(0), complete.eval_shape(model, {}, Batch(ids, ids), 0)

    def drawn(path: tuple[Any, ...], like: jax.ShapeDtypeStruct) -> np.ndarray:
        if any(entry.key == "classifier" for entry in path):
            # It predicts the source's own length.
            return -abs(np.indices(like.shape, np.float32)[-1] - like.shape[-1] // 2) * (
                like.ndim == 1
            )
        noise = 0.02 * rng.standard_normal(like.shape, np.float32)
        is_square = like.ndim > 1 and like.shape[-1] == like.shape[-2]  # a flow inverts some
        return noise + np.eye(like.shape[-1], dtype=np.float32) if is_square else noise

    name, first = next(iter(experiment.searches.items()))
    searches: dict[str, Search] = {name: first}
    if isinstance(first, Greedy):
        searches = {"greedy": Forced(1, ratio=ratio), "beam": Forced(ratio=ratio)}
    shortlist = (
        Shortlist.learn(text.sources, text.targets, model.vocabulary) if shortlisted else None
    )
    trained = Trained(model, jax.tree.map_with_path(drawn, shapes))
    # No line is split, so that CTranslate2 gets the same work.
    whole = ModelFolder(trained, text.tokenizer, text.corpus.pair, False, searches, sentences=1024)
    return replace(whole, shortlist=shortlist)


def load(path: Path) -> Translator:
    """A process that calls this has imported `Forced`."""
    return natjax.load(path)
