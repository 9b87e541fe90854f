"""A model folder as an experiment: its training goes on, on new text."""

import hashlib
from dataclasses import replace
from pathlib import Path

import jax

from natjax.errors import require
from natjax.inference.folder import ModelFolder
from natjax.pipeline.catalogue import shipped
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import SIZES, Size
from natjax.pipeline.stages import Tokenize
from natjax.pipeline.stages.continued import Continued

# Of a fresh run's. Both are low, so that the model forgets little.
_LENGTH, _RATE = 0.1, 0.1


def is_model(name: str) -> bool:
    return name not in shipped() and Path(name).expanduser().is_dir()


class Continuing:
    def __init__(self, path: Path) -> None:
        self._saved, self._label = ModelFolder.read(path), path.resolve().name
        self.pair = ":".join(self._saved.pair)
        width = self._saved.trained.model.encoder.stack.block.width
        self.size = min(SIZES, key=lambda name: abs(SIZES[name].block.width - width))

    def __call__(self, data: Tokenize, size: Size) -> Experiment:
        saved, pair = self._saved, data.corpus.pair
        model, params = saved.trained
        require(
            pair == saved.pair or pair[1] in saved.tokenizer.languages,
            f"{self._label} translates {'-'.join(saved.pair)}, and not {'-'.join(pair)}.",
        )
        require(
            not getattr(getattr(model.decoder, "latent", None), "labels", ()),
            f"{self._label} has the chunk labels of its own corpus, and cannot go on with another.",
        )
        digest = hashlib.sha256(saved.tokenizer.model)
        for array in jax.tree.leaves([params, saved.bert and saved.bert.arrays]):
            digest.update(array.tobytes())
        text = Continued(
            data.corpus,
            saved.tokenizer.size,
            max(data.max_length, model.longest),
            digest=digest.hexdigest(),
            saved=saved,
        )
        schedule = size.scheduled(data, _LENGTH)
        schedule = replace(schedule, learning_rate=schedule.learning_rate * _RATE)
        return Experiment(self._label, model, schedule, saved.searches, text=text)
