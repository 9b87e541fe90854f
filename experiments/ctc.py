"""CTC with glancing: twice as many slots as the source has tokens, and no length to predict.

Saharia et al. 2020, arXiv:2004.07437; Qian et al. 2021, arXiv:2008.07905. It is fine-tuned as by
Shao and Feng 2022, arXiv:2210.03953. Scores and costs are in docs/results.md.

    make train EXP=ctc DATA=multi30k
"""

from dataclasses import replace

from natjax.heads.ctc import Ctc
from natjax.latents.upsample import Upsample
from natjax.models.model import Model
from natjax.models.revealing import Glancing
from natjax.pipeline.experiment import Experiment, Tuning
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.search.lattice import BestLabels
from natjax.search.rescoring import Rescored
from natjax.training.bigrams import BigramMatch

from . import transformer


def experiment(data: Tokenize, size: Size) -> Experiment:
    model = Model(size.encoder(), Glancing(size.stack(), Ctc(), Upsample(2.0)))
    searches = {"argmax": BestLabels(), "rescore": Rescored(BestLabels(paths=5))}
    longer = 1.5 if size.is_toy else 1.0
    plain = transformer.student(data, size, "ctc", model, searches, longer)
    return replace(plain, tuning=Tuning(BigramMatch(), length=0.08, rate=0.1))
