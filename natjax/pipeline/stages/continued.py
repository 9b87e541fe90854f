"""New text in the pieces of a model that is already trained."""

from dataclasses import dataclass, field

from natjax.data.corpus import Pairs
from natjax.data.tokenizer import Tokenizer
from natjax.inference.folder import ModelFolder
from natjax.models.model import Model
from natjax.pipeline.stages.tokenize import Tokenize


@dataclass(frozen=True, kw_only=True)
class Continued(Tokenize):
    digest: str  # of the model's weights and tokenizer
    saved: ModelFolder = field(compare=False, repr=False)

    def describe(self) -> str:
        return f"Encoding {self.corpus.label} in the model's own pieces"

    def check_model(self, model: Model) -> None:
        """It came with this tokenizer."""

    def origin(self) -> ModelFolder:
        return self.saved

    def _learn(self, sample: Pairs) -> Tokenizer:
        return self.saved.tokenizer
