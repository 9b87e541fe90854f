"""DA-Transformer: a graph of many translations in one pass, and a path through it.

Huang, Zhou, Liu, Li and Huang 2022, arXiv:2205.07459. Scores and costs are in docs/results.md.

    make train EXP=dag DATA=multi30k
"""

from dataclasses import replace

from natjax.heads.dag import Dag
from natjax.latents.upsample import Upsample
from natjax.models.model import Model
from natjax.models.revealing import Glancing
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.search.lattice import Lookahead, Viterbi
from natjax.search.rescoring import Rescored

from . import transformer


def experiment(data: Tokenize, size: Size) -> Experiment:
    factor, schedule = 3.0, size.scheduled(data, longer=1.5 if size.label == "toy" else 0.5)
    if size.label in ("base", "large"):
        # The paper's lattice. Its activations are too many to keep.
        schedule = replace(schedule, memory=replace(schedule.memory, rematerialize=True))
        factor = 8.0
    decoder = Glancing(size.stack(), Dag(size.block.heads), Upsample(factor), last_ratio=0.1)
    return Experiment(
        "dag",
        Model(size.encoder(), decoder, sampled_softmax=True),
        schedule,
        {
            "lookahead": Lookahead(),
            "greedy": Lookahead(beta=0.0),
            "viterbi": Viterbi(),
            "rescore": Rescored(Viterbi(lengths=5)),
        },
        teacher=transformer.experiment(data, size),
        inherit=True,
        inherit_decoder=True,
    )
