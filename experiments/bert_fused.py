"""BERT-fused: a trained Transformer whose every layer learns to attend to a frozen BERT too.

Zhu, Xia, Wu, He, Qin, Zhou, Li and Liu 2020, arXiv:2002.06823. Scores and costs are in
docs/results.md.

    make train EXP=bert_fused DATA=multi30k EXTRA=bert
"""

from dataclasses import asdict, replace

from natjax.heads.softmax import Softmax
from natjax.layers.consulting import ConsultingDecoderBlock, ConsultingEncoderBlock
from natjax.layers.transformer import Stack
from natjax.models.encoders import BertEncoder
from natjax.models.left_to_right import LeftToRight
from natjax.models.model import Model
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize

from . import transformer


def experiment(data: Tokenize, size: Size) -> Experiment:
    plain, block = transformer.experiment(data, size), asdict(size.block)
    model = Model(
        BertEncoder(Stack(ConsultingEncoderBlock(**block), size.layers)),
        LeftToRight(Stack(ConsultingDecoderBlock(**block), size.layers), Softmax()),
    )
    return warm_started(replace(plain, label="bert_fused", model=model), plain)


def warm_started(experiment: Experiment, plain: Experiment) -> Experiment:
    """It goes on from the plain model's weights, on the raw targets, with a fresh schedule."""
    schedule = replace(plain.schedule, learning_rate=plain.schedule.learning_rate / 2)
    return replace(
        experiment,
        schedule=schedule,
        teacher=plain,
        distill=False,
        inherit=True,
        inherit_decoder=True,
    )
