"""Every experiment and example from text to a moved folder, for a few steps at a tiny size.

Whether they learn is for `test_contract.py`.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import natjax
from natjax.data import toy
from natjax.data.text import read_lines
from natjax.pipeline.cache import Cache
from natjax.pipeline.catalogue import find, shipped
from natjax.pipeline.runner import Request, Run

EXAMPLES = Path(__file__).parents[1] / "examples"
SMALL = "layers=1", "block.width=8", "block.feed_forward=8", "block.heads=2"


@pytest.mark.parametrize(
    "name", [*shipped(), *(f"{name}.py" for name in ("bert_nat", "mbart_nat", "sentence_code"))]
)
def test_it_trains_and_every_search_works_from_a_moved_folder(name, scratch, toy_bert, tmp_path):
    settings = [f"size.{setting}" for setting in SMALL]
    settings += [f"model.encoder.bert={toy_bert}"] * name.startswith("bert")
    settings += ["model.decoder.latent.prior.steps=1,1"] * (name == "flowseq")
    name, corpus = (
        name if name in shipped() else str(EXAMPLES / name),
        toy.corpus(("en", "de"), 64, 4),
    )
    request, cache = Request(steps=4, settings=settings), Cache(scratch / "few-steps")
    run = Run.of(name, find("experiment", name).experiment, request, corpus)
    metrics = run.execute(cache, tmp_path / "out")

    assert metrics["training"]["skipped_steps"] == 0
    for stage in run.experiment.train(run.data).history():
        losses = [
            json.loads(line)["loss"] for line in read_lines(cache.path(stage) / "metrics.jsonl")
        ]
        assert losses and np.isfinite(losses).all()
    translator = natjax.load(shutil.move(tmp_path / "out", tmp_path / "moved"))
    assert [*translator.folder.searches] == [*run.experiment.searches]
    # A search that is not the default was scored above. Compiling it again would say little more.
    first, sources = run.stages[0], corpus.tests["test"].sources
    assert translator.translate(sources[::-1])[::-1] == first.translations(cache)
