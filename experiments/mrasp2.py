"""mRASP2: mRASP with a contrastive loss, and with substituted sentences to restore.

Pan, Wang, Wu and Li 2021, arXiv:2105.09501. Scores and costs are in docs/results.md.

    make train EXP=mrasp2 DATA=multi30k PAIR=de-fr ARGS="--set text.pairs=en-de,en-fr"
"""

from dataclasses import replace

from natjax.pipeline.experiment import Experiment
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Directions, Tokenize
from natjax.training.contrastive import Contrastive

from . import mrasp


def experiment(data: Tokenize, size: Size) -> Experiment:
    text = Directions(data.corpus, data.vocabulary, data.max_length, monolingual=0.9)
    return replace(mrasp.experiment(data, size), label="mrasp2", text=text, objective=Contrastive())
