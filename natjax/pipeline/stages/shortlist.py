"""The stage that fits a lexical shortlist to a trained model."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from natjax.console import say
from natjax.data.rows import Rows
from natjax.data.shortlist import Shortlist
from natjax.inference.decoding import Decoding
from natjax.inference.folder import ModelFolder
from natjax.pipeline.cache import Cache, Stage
from natjax.pipeline.stages.train import Train
from natjax.runtime import decoding_precision

# With fewer pieces the output layer costs little.
_WORTH_IT = 4000


@dataclass(frozen=True)
class Narrow(Stage):
    """Count the training text, and keep as much as the model's validation output needs."""

    trained: Train

    @classmethod
    def of(cls, trained: Train) -> "Narrow | None":
        return cls(trained) if trained.data.vocabulary >= _WORTH_IT else None

    def describe(self) -> str:
        return f"Choosing a shortlist for {self.trained.label}"

    def load(self, cache: Cache) -> ModelFolder:
        with np.load(cache.path(self) / "shortlist.npz") as arrays:
            return replace(
                self.trained.load(cache), shortlist=Shortlist(**arrays) if arrays else None
            )

    def run(self, folder: Path, cache: Cache) -> None:
        trained = self.trained
        text, (model, params) = trained.text(cache), trained.load(cache).trained
        sources, decoding = (
            trained.validation_pairs(cache)[0],
            Decoding(model, decoding_precision()),
        )
        outputs = decoding.translate(decoding.prepare(params), sources, trained.validation)
        whole = Shortlist.learn(text.sources, text.targets, model.vocabulary)
        kept = whole.trimmed(sources, Rows.of(outputs))
        say(
            f"  {kept.lexical_VxC.shape[1]} pieces for each of the source's"
            if kept
            else "  none pays"
        )
        np.savez(folder / "shortlist.npz", **kept._asdict() if kept else {})
