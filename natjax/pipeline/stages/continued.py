"""New text in the pieces of a model that is already trained."""

from dataclasses import dataclass, field

from natjax.data.corpus import Pairs
from natjax.data.tokenizer import Tokenizer
from natjax.errors import require
from natjax.inference.folder import ModelFolder
from natjax.layers.block import Block
from natjax.models.model import Model
from natjax.pipeline.stages.tokenize import Tokenize
from natjax.spec import rewrite


@dataclass(frozen=True, kw_only=True)
class Continued(Tokenize):
    digest: str  # of the model's weights and tokenizer
    saved: ModelFolder = field(compare=False, repr=False)

    def describe(self) -> str:
        return f"Encoding {self.corpus.label} in the model's own pieces"

    def check_model(self, model: Model) -> None:
        ours, theirs = (rewrite(m, Block, dropout=0.0) for m in (model, self.saved.trained.model))
        require(ours == theirs, "Of a trained model's own settings, only dropout can be changed.")

    def origin(self) -> ModelFolder:
        return self.saved

    def _learn(self, sample: Pairs) -> Tokenizer:
        return self.saved.tokenizer
