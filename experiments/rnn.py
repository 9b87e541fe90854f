"""The attentional RNN: a baseline for the suffix models.

Bahdanau, Cho and Bengio 2015, arXiv:1409.0473. Scores and costs are in docs/results.md.

    make train EXP=rnn DATA=multi30k
"""

from dataclasses import replace

from natjax.heads.softmax import Softmax
from natjax.layers.recurrent import Attentional, Bidirectional, Recurrent
from natjax.layers.transformer import Stack
from natjax.models.left_to_right import LeftToRight
from natjax.models.model import Encoder, Model
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize

from . import transformer


def experiment(data: Tokenize, size: Size) -> Experiment:
    block, layers = size.block, max(size.layers // 3, 1)
    encoder = Stack(Bidirectional(block.width, block.width, 1, block.dropout), 2 * layers)
    decoder = Recurrent(Attentional(block.width, 2 * block.width, 1, block.dropout), layers)
    model = Model(Encoder(encoder), LeftToRight(decoder, Softmax()))
    return replace(transformer.experiment(data, size), label="rnn", model=model)
