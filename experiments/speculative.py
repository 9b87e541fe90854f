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
    stack, block = (size.stack(size.layers // 2), 25) if size.is_published else (size.stack(), 12)
    plain = transformer.student(
        data,
        size,
        "speculative",
        Model(size.encoder(), Drafter(stack, Softmax(), block)),
        {
            "speculative": Speculative(),
            "wide": Speculative(drafts=5),
            "draft": Speculative(verify=False),
        },
        longer=2.5 if size.is_toy else 1.5,
    )
    # The drafter learns from the very search that will judge it.
    verifier = dataclasses.replace(
        transformer.experiment(data, size), searches={"greedy": Greedy()}
    )
    return dataclasses.replace(plain, teacher=verifier)
