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
    latent = Upsample(8.0 if size.is_published else 3.0)
    decoder = Glancing(size.stack(), Dag(size.block.heads), latent, last_ratio=0.1)
    searches = {
        "lookahead": Lookahead(),
        "greedy": Lookahead(beta=0.0),
        "viterbi": Viterbi(),
        "rescore": Rescored(Viterbi(lengths=5)),
    }
    model, longer = Model(size.encoder(), decoder), 1.5 if size.is_toy else 1.0
    plain = transformer.student(data, size, "dag", model, searches, longer)
    if not size.is_published:
        return plain
    # The eightfold lattice's activations are too many to keep.
    memory = replace(plain.schedule.memory, rematerialize=True)
    return replace(plain, schedule=replace(plain.schedule, memory=memory))
