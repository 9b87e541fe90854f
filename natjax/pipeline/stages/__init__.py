"""The stages from text to scores."""

from natjax.pipeline.stages.consult import Consult
from natjax.pipeline.stages.directions import Directions
from natjax.pipeline.stages.distill import Distill, DistillMore
from natjax.pipeline.stages.evaluate import Evaluate
from natjax.pipeline.stages.monolingual import Pack, WithMonolingual
from natjax.pipeline.stages.outside import Outside
from natjax.pipeline.stages.shortlist import Narrow
from natjax.pipeline.stages.tag import Tag
from natjax.pipeline.stages.tokenize import Tokenize
from natjax.pipeline.stages.train import Train
from natjax.pipeline.stages.units import Characters, Stems

__all__ = [
    "Characters",
    "Consult",
    "Directions",
    "Distill",
    "DistillMore",
    "Evaluate",
    "Narrow",
    "Outside",
    "Pack",
    "Stems",
    "Tag",
    "Tokenize",
    "Train",
    "WithMonolingual",
]
