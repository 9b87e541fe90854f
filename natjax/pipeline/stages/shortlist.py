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
from natjax.pipeline.stages.tokenize import Tokenize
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
        """Only plain text tells which pieces a source calls for, and BERT would eat the gain."""
        is_plain = type(trained.data) is Tokenize and not trained.consulted
        return cls(trained) if is_plain and trained.data.vocabulary >= _WORTH_IT else None

    def describe(self) -> str:
        return f"Choosing a shortlist for {self.trained.label}"

    def load(self, cache: Cache) -> ModelFolder:
        with np.load(cache.path(self) / "shortlist.npz") as arrays:
            return replace(
                self.trained.load(cache), shortlist=Shortlist(**arrays) if arrays else None
            )

    def run(self, folder: Path, cache: Cache) -> None:
        trained, saved = self.trained, self.trained.load(cache)
        text, val = trained.texts.load(cache), trained.validation_set(cache)

        def translate(precision: str, shortlist: Shortlist | None = None) -> list[list[int]]:
            decoding = Decoding(saved, precision)
            params = decoding.prepare(saved.trained.params, shortlist)
            return decoding.translate(params, val.sources, trained.validation)

        exact = translate("float32")
        whole = Shortlist.learn(text.sources, text.targets, text.tokenizer.size)
        choices, least = whole.trimmed(val.sources, Rows.of(exact)), val.bleu(exact) - _LOSS
        kept = next((c for c in choices if val.bleu(translate("int8", c)) >= least), None)
        say(f"  {kept.lexical_VxC.shape[1]} pieces for each of the source's" if kept else "  none")
        np.savez(folder / "shortlist.npz", **kept._asdict() if kept else {})
