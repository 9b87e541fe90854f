"""mBART: a model learns to restore noised monolingual text, and then to translate.

Liu, Gu, Goyal, Li, Edunov, Ghazvininejad, Lewis and Zettlemoyer 2020, arXiv:2001.08210. At size
`large` it has the paper's 12+12 layers. Scores and costs are in docs/results.md.

    make train EXP=mbart DATA=my-corpus PAIR=de-en
"""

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

_PAIR_TOKENS = 40


def experiment(data: Tokenize, size: Size) -> Experiment:
    return pretrained(data, size, Monolingual.beside(data.corpus))


def pretrained(data: Tokenize, size: Size, monolingual: tuple[Monolingual, ...]) -> Experiment:
    """Its `teacher` is the pre-trained model."""
    layers = 12 if size.label == "large" else size.layers
    model = Model(Multilingual(size.stack(layers)), LeftToRight(size.stack(layers), Softmax()))
    text = WithMonolingual(data.corpus, data.vocabulary, data.max_length, monolingual)
    plain = replace(transformer.experiment(data, size), label="mbart", model=model, text=text)
    # As many tokens as the size's usual number of pairs has, however much text there is.
    steps = size.examples * _PAIR_TOKENS // size.schedule.batch_tokens
    denoiser = replace(
        plain,
        label="denoiser",
        schedule=replace(size.schedule, steps=steps, validations=2),
        searches={"greedy": Greedy()},
        denoising=Denoising(),
    )
    return replace(plain, teacher=denoiser, distill=False, inherit=True, inherit_decoder=True)
