import json
import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from natjax.data.batching import Batches, Rows
from natjax.data.text import read_lines
from natjax.heads.softmax import Softmax
from natjax.latents.flow import Flow, Posterior
from natjax.latents.length import Length
from natjax.layers.flow import Prior
from natjax.layers.transformer import Block, Stack
from natjax.models.model import Encoder, Model
from natjax.models.parallel import Parallel
from natjax.training import loop
from natjax.training.schedule import Schedule

BLOCK = Block(8, 8, 2, dropout=0.1)
LATENT = Flow(Length(), Posterior(Stack(BLOCK, 1)), Prior(BLOCK, (1,)), 2, auto_encoding=0.5)
MODEL = Model(Encoder(Stack(BLOCK, 1)), Parallel(Stack(BLOCK, 1), Softmax(), LATENT), vocabulary=9)
ROWS = Rows.of([[*row, 3] for row in np.random.default_rng(0).integers(4, 9, (20, 3))])
pytestmark = pytest.mark.xdist_group("transformer")


def train(folder, validate=lambda params: 0.0):
    folder.mkdir(exist_ok=True)
    schedule, batches = Schedule(steps=8, validations=4), Batches(ROWS, ROWS, 28, 1, 1, 0)
    return loop.Training(MODEL, schedule, batches, validate, folder).run({})


def same(first, second):
    return jax.tree.all(jax.tree.map(np.array_equal, first, second))


def test_validation_picks_the_weights_that_are_kept(tmp_path):
    seen = []

    def validate(params):
        seen.append(jax.tree.map(np.array, params))
        return [1.0, 7.0, 3.0, 2.0][len(seen) - 1]

    params, standing = train(tmp_path, validate)
    assert (standing.best_step, standing.val_bleu) == (6, 7.0)
    assert same(params, seen[1]) and not same(params, seen[3])
    (events,) = (tmp_path / "tensorboard").iterdir()
    tagged = [(e.step, v.tag) for e in EventFileLoader(str(events)).Load() for v in e.summary.value]
    assert [step for step, tag in tagged if tag == "val_bleu"] == [5, 6, 7, 8]


@pytest.mark.parametrize("stop", [3, 4, 6], ids=["first phase", "at the switch", "second phase"])
def test_an_interrupted_run_resumes_to_the_same_weights_and_log(tmp_path, monkeypatch, stop):
    monkeypatch.setattr(loop, "LOG_STEPS", 1)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    expected, _ = train(tmp_path / "whole")
    real, steps = loop.train_step, []

    def interrupted_once(*arguments):
        steps.append(arguments[-1].step)
        if len(steps) == stop + 1:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(loop, "train_step", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "cut")
    assert same(train(tmp_path / "cut")[0], expected)
    assert steps == [*range(stop + 1), *range(stop, 8)]
    logs = [read_lines(tmp_path / name / "metrics.jsonl") for name in ("whole", "cut")]
    whole, cut = ([json.loads(line)["loss"] for line in log] for log in logs)
    assert whole == cut


def test_a_phase_warms_up_holds_and_decays():
    schedule = Schedule(learning_rate=2.0, warm_up=0.1, decay=0.5)
    rates = [schedule.rate(step, 100, 20) for step in (20, 29, 50, 75, 99)]
    assert rates == pytest.approx([0.2, 2, 2, 1, 0.04])


SHARDED = """
import json, sys, natjax, natjax.data.toy
from natjax import runtime
from natjax.data.batching import Batches, Rows
from natjax.layers.transformer import Block
from natjax.training import step

translator = natjax.load(sys.argv[1])
sources, targets = natjax.data.toy.corpus(("en", "de")).val
model = natjax.spec.rewrite(translator.folder.trained.model, Block, dropout=0.1)
sides = [Rows.of(translator.encode(side)) for side in (sources, targets)]
state = runtime.replicate(step.fresh_state(0.1, translator.folder.trained.params))
losses = []
for i, batch in zip(range(3), Batches(*sides, 112, 1, model.decoder.multiple, 0).starting_at(0)):
    batch = runtime.shard_rows(batch)
    state, terms = step.train_step(model, 0.1, "float32", state, batch, step.Clock(0, i, 1e-3, 1.0))
    losses.append(float(step.objective(terms)))
shards = len({shard.index[0].start for shard in batch.source_BxS.addressable_shards})
print(json.dumps([shards, losses, translator.translate(sources[:13])]))
"""


@pytest.mark.parametrize("name", ["transformer", "flowseq"])
def test_four_devices_give_the_same_loss_and_translations_as_one(train_toy, name):
    def run(devices):
        environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        command = [sys.executable, "-c", SHARDED, train_toy(name).folder]
        return json.loads(subprocess.check_output(command, env=environment))

    one, four = run(1), run(4)
    assert (one[0], four[0]) == (1, 4)
    assert four[1] == pytest.approx(one[1], rel=1e-3)
    assert four[2] == one[2]
