"""Imitation learning: each layer of a one-pass model takes an autoregressive model's actions.

Wei, Wang, Zhou, Lin and Sun 2019, arXiv:1906.02041. Scores and costs are in docs/results.md.

    make train EXP=imitation DATA=multi30k
"""

from dataclasses import asdict, replace

from natjax.heads.softmax import Softmax
from natjax.layers.actions import ActingBlock
from natjax.layers.transformer import Stack
from natjax.models.left_to_right import LeftToRight
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.search.left_to_right import Greedy
from natjax.training.guidance import Demonstrate, Imitate

from . import hints


def experiment(data: Tokenize, size: Size) -> Experiment:
    plain = hints.experiment(data, size)
    block = ActingBlock(**asdict(size.block), actions=min(size.block.width, 512))
    # It starts as the teacher, and has only to learn to act.
    demonstrator = replace(
        plain,
        label="demonstrator",
        model=plain.model.clone(decoder=LeftToRight(Stack(block, size.layers), Softmax())),
        schedule=size.scheduled(data, longer=0.1),
        searches={"greedy": Greedy()},
        objective=Demonstrate(),
        spliced=0,
    )
    return replace(
        plain,
        label="imitation",
        model=plain.model.clone(decoder=plain.model.decoder.clone(stack=Stack(block, size.layers))),
        schedule=replace(
            plain.schedule, epochs=plain.schedule.epochs * (1 if size.is_toy else 1.5)
        ),
        searches=plain.searches | {"rescore": hints.rescoring(size, 7)},
        # At the published weight the actions would hardly count in a short run.
        objective=Imitate() if size.is_published else Imitate(weight=0.2),
        guide=demonstrator,
    )
