"""Speculative decoding: the Transformer's own greedy output, several tokens at a time.

Xia, Ge, Wang, Chen, Wei and Sui 2023, arXiv:2203.16487. Scores and costs are in docs/results.md.

    make train EXP=speculative DATA=multi30k
"""

import dataclasses

from natjax.heads.softmax import Softmax
from natjax.models.drafter import Drafter
from natjax.models.model import Model
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.search.left_to_right import Greedy
from natjax.search.speculative import Speculative

from . import transformer


def experiment(data: Tokenize, size: Size) -> Experiment:
    block = 25 if size.label in ("base", "large") else 8
    decoder = Drafter(size.stack(max(size.layers // 2, 1)), Softmax(), block)
    return Experiment(
        "speculative",
        Model(size.encoder(), decoder, sampled_softmax=True),
        size.scheduled(data, longer=2.5 if size.label == "toy" else 0.3),
        {"speculative": Speculative(), "draft": Speculative(verify=False)},
        # The drafter learns from the very search that will judge it.
        teacher=dataclasses.replace(
            transformer.experiment(data, size), searches={"greedy": Greedy()}
        ),
        inherit=True,
        inherit_decoder=True,
    )
