"""mBART: a model learns to restore noised monolingual text, and then to translate.

Liu, Gu, Goyal, Li, Edunov, Ghazvininejad, Lewis and Zettlemoyer 2020, arXiv:2001.08210. At size
`large` it has the paper's 12+12 layers. Scores and costs are in docs/results.md.

    make train EXP=mbart DATA=my-corpus PAIR=de-en
"""

import itertools
from dataclasses import replace

from natjax.data.noise import Denoising
from natjax.heads.softmax import Softmax
from natjax.models.encoders import Multilingual
from natjax.models.left_to_right import LeftToRight
from natjax.models.model import Model
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize, WithMonolingual
from natjax.pipeline.stages.monolingual import Monolingual
from natjax.search.left_to_right import Greedy

from . import transformer


def experiment(data: Tokenize, size: Size) -> Experiment:
    monolingual = Monolingual.beside(data.corpus)
    if data == size.tokenize(data.corpus):  # the user has not chosen the vocabulary
        lines = (line for text in monolingual for line in text.lines() if line.strip())
        counted = sum(1 for _ in itertools.islice(lines, 10 * size.vocabulary))
        data = replace(data, vocabulary=max(data.vocabulary, size.pieces(counted // 2)))
    return pretrained(data, size, monolingual)


def pretrained(data: Tokenize, size: Size, monolingual: tuple[Monolingual, ...]) -> Experiment:
    """Its `teacher` is the pre-trained model."""
    layers = 12 if size.label == "large" else size.layers
    model = Model(Multilingual(size.stack(layers)), LeftToRight(size.stack(layers), Softmax()))
    text = WithMonolingual(data.corpus, data.vocabulary, data.max_length, monolingual)
    plain = replace(transformer.experiment(data, size), label="mbart", model=model, text=text)
    denoiser = replace(
        plain,
        label="denoiser",
        schedule=replace(size.by_steps(), validations=2),
        searches={"greedy": Greedy()},
        denoising=Denoising(),
    )
    return replace(plain, teacher=denoiser, distill=False, inherit=True, inherit_decoder=True)
