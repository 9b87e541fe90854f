"""What BERT, monolingual text and other languages add, each beside its baseline.

A baseline has as many updates on parallel text. `mbart` gets only the first pairs as parallel text.
Of the rest it gets one half's sources and the other half's targets, so that no sentence comes with
its translation. On a corpus with English, German and French, `mrasp2` is tested on de-fr, which it
has never seen.

    make sweep EXP=pretraining DATA=multi30k EXTRA=bert
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from natjax.data.corpus import Corpus
from natjax.data.sources import open_corpus
from natjax.errors import UserError
from natjax.pipeline.experiment import Experiment
from natjax.pipeline.runner import Definition
from natjax.pipeline.sizes import Size
from natjax.pipeline.stages import Tokenize
from natjax.pipeline.stages.monolingual import Monolingual
from natjax.sweeps.sweep import Entry

from .. import bert_fused, mbart, mrasp, mrasp2, transformer

FEW = 3000
# The paper's choice for a German source.
GERMAN_BERT = "model.encoder.bert=google-bert/bert-base-german-cased"
# Short, so that each run takes under an hour on two slow cores.
DENOISING = ["teacher.schedule.steps=4000"]
ZERO_SHOT = ["text.pairs=en-de,en-fr", "schedule.steps=2000"]


def sweep(data: Tokenize, size: Size) -> list[Entry]:
    plain = transformer.experiment(data, size)
    again = bert_fused.warm_started(plain, plain)
    # In updates, since BERT's own tokens are more and an epoch with them has more batches.
    as_long = [f"schedule.steps={size.steps // 2}"]
    bert = [GERMAN_BERT] if data.corpus.pair[0] == "de" else []

    def trained_on(data: Tokenize, size: Size) -> Experiment:
        return again

    entries = [
        Entry("transformer"),
        Entry(trained_on, as_long, label="trained on"),
        Entry("bert_fused", as_long + bert, label="bert_fused", against="trained on"),
        Entry(few_pairs, ["teacher=none"], label="few pairs"),
        Entry(few_pairs, DENOISING, label="mbart", against="few pairs"),
    ]
    try:
        unseen = open_corpus(data.corpus.origin, "de-fr")
        open_corpus(data.corpus.origin, "en-de")
    except UserError:
        return entries
    if data.corpus.folder is None:
        return entries

    def zero_shot(define: Definition) -> Definition:
        return lambda data, size: define(replace(data, corpus=unseen), size)

    many = zero_shot(mrasp.experiment)
    return [
        *entries,
        Entry(many, [*ZERO_SHOT, "text.substitution=0"], label="multilingual"),
        Entry(many, ZERO_SHOT, label="mrasp", against="multilingual"),
        Entry(zero_shot(mrasp2.experiment), ZERO_SHOT, label="mrasp2", against="multilingual"),
    ]


def few_pairs(data: Tokenize, size: Size) -> Experiment:
    whole, count = data.corpus, min(FEW, data.corpus.size // 2)
    few = replace(
        whole,
        digest=f"{whole.digest}, first {count}",
        size=count,
        train=lambda: itertools.islice(whole.train(), count),
        folder=None,
    )
    halves = tuple(
        Monolingual(language, whole.digest, partial(_half, whole, count, side))
        for side, language in enumerate(whole.pair)
    )
    return mbart.pretrained(replace(size.tokenize(few), max_length=data.max_length), size, halves)


def _half(corpus: Corpus, start: int, side: int) -> Iterator[str]:
    for pair in itertools.islice(corpus.train(), start + side, None, 2):
        yield from (pair[side], "")
