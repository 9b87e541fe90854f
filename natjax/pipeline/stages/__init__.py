"""The stages from text to scores."""

from natjax.pipeline.stages.distill import Distill, DistillMore
from natjax.pipeline.stages.evaluate import Evaluate
from natjax.pipeline.stages.shortlist import Narrow
from natjax.pipeline.stages.tag import Tag
from natjax.pipeline.stages.tokenize import Tokenize
from natjax.pipeline.stages.train import Train

__all__ = ["Distill", "DistillMore", "Evaluate", "Narrow", "Tag", "Tokenize", "Train"]
