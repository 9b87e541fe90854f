"""BERT under a parallel model: `ctc`, whose encoder attends to it.

natjax train examples/bert_nat.py --data multi30k --set spliced=0
"""

from dataclasses import replace

from natjax.experiments import bert_fused, ctc


def experiment(data, size):
    plain, encoder = ctc.experiment(data, size), bert_fused.experiment(data, size).model.encoder
    return replace(plain, label="bert_nat", model=plain.model.clone(encoder=encoder))
