"""The stage that fits a lexical shortlist to a trained model."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from natjax.console import say
from natjax.data.rows import Rows
from natjax.data.shortlist import Shortlist
from natjax.evaluation.metrics import validation_bleu
from natjax.inference.decoding import Decoding
from natjax.inference.folder import ModelFolder
from natjax.pipeline.cache import Cache, Stage
from natjax.pipeline.stages.train import Train

# With fewer pieces the output layer costs little.
_WORTH_IT = 4000
_LOSS = 0.1  # in validation BLEU against float32, at most


@dataclass(frozen=True)
class Narrow(Stage):
    """Count the training text, and keep the shortest list that costs no quality, if any."""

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
        sources, references = trained.validation_pairs(cache)

        def translate(precision: str, shortlist: Shortlist | None = None) -> list[list[int]]:
            decoding = Decoding(model, precision)
            return decoding.translate(
                decoding.prepare(params, shortlist), sources, trained.validation
            )

        def bleu(outputs: list[list[int]]) -> float:
            return validation_bleu(text.tokenizer.decode(outputs), references, text.corpus.pair[1])

        exact = translate("float32")
        whole, least = (
            Shortlist.learn(text.sources, text.targets, model.vocabulary),
            bleu(exact) - _LOSS,
        )
        choices = whole.trimmed(sources, Rows.of(exact))
        kept = next((c for c in choices if bleu(translate("int8", c)) >= least), None)
        say(f"  {kept.lexical_VxC.shape[1]} pieces for each of the source's" if kept else "  none")
        np.savez(folder / "shortlist.npz", **kept._asdict() if kept else {})
