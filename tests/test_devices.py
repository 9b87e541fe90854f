"""Several devices and several hosts, as real processes on loopback."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from natjax.data.text import read_lines

SHARDED = """
import json, sys, jax, natjax, natjax.data.toy
from natjax import sharding
from natjax.data.batching import Batches, Share
from natjax.data.rows import Rows
from natjax.layers.block import Block
from natjax.training import step
from natjax.training.schedule import Memory

translator = natjax.load(sys.argv[1])
sources, targets = natjax.data.toy.corpus(("en", "de")).val
model = natjax.spec.rewrite(translator.folder.trained.model, Block, dropout=0.1)
sides = [Rows.of(translator.encode(side)) for side in (sources, targets)]
recipe = step.Recipe(model, 0.1, "float32", sharding.mesh(), Memory(shard_weights=True))
state = step.fresh_state(recipe, sharding.place(translator.folder.trained.params))
batches = Batches(*sides, 112, 1, model.decoder.multiple, 0, share=Share(0, 1, jax.device_count()))
losses = []
for i, batch in zip(range(3), map(sharding.place_rows, batches.starting_at(0))):
    state, (terms, _) = step.train_step(recipe, state, None, batch, step.Clock(0, i, 1e-3, 1.0))
    losses.append(float(step.total(terms)))
held = sum(leaf.addressable_shards[0].data.size for leaf in jax.tree.leaves(state))
print(json.dumps([held, losses, translator.translate(sources[:13])]))
"""


def on_cpus(devices):
    return os.environ | {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "TPU_SKIP_MDS_QUERY": "1",
    }


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("transformer", marks=pytest.mark.xdist_group("transformer")),
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("nat", "flowseq")),
    ],
)
def test_four_devices_each_hold_a_quarter_and_give_what_one_gives(train_toy, name):
    command = [sys.executable, "-c", SHARDED, train_toy(name).folder]
    one, four = (json.loads(subprocess.check_output(command, env=on_cpus(n))) for n in (1, 4))
    assert four[0] < 0.27 * one[0]
    assert four[1] == pytest.approx(one[1], rel=1e-3)
    assert four[2] == one[2]


# The last host is told to stop as the student begins its third step.
STOPPING = """
import os, signal
from natjax import cli, hosts
from natjax.training import loop, stepper

loop.LOG_STEPS, real = 1, stepper.Stepper.step
def step(self, batch, clock):
    is_student = hasattr(self._recipe.model.decoder, "latent")
    if is_student and clock.step == 2 and hosts.index() == 1:
        os.kill(os.getpid(), signal.SIGTERM)
    real(self, batch, clock)
stepper.Stepper.step = step
cli.main()
"""
STUDENT = """
from dataclasses import replace
from natjax.experiments import nat
from natjax.search.left_to_right import Greedy

def experiment(data, size):
    full = nat.experiment(data, size)
    teacher = replace(full.teacher, searches={"greedy": Greedy()})
    return replace(full, searches={"argmax": full.searches["argmax"]}, teacher=teacher)
"""


def test_two_hosts_train_as_one_does_and_their_checkpoint_resumes_on_one_device(micro, tmp_path):
    (tmp_path / "student.py").write_text(STUDENT)
    command = [
        sys.executable,
        "-c",
        STOPPING,
        "train",
        tmp_path / "student.py",
        *micro,
        "--steps=6",
    ]
    command += ["--set=size.block.dropout=0.1", "--set=size.schedule.batch_tokens=200"]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        cluster = [f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", "--hosts=2"]
    cluster += ["--set=schedule.memory.shard_weights=true"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    jobs = [
        subprocess.Popen([*command, *cluster, f"--host={i}"], env=on_cpus(2), **output)
        for i in (0, 1)
    ]
    try:
        first, second = (job.communicate(timeout=600)[0] for job in jobs)
    finally:
        for job in jobs:
            job.kill()
    assert [job.returncode for job in jobs] == [128 + signal.SIGTERM] * 2, first + second
    assert "step 3 saved" in first and "Training" not in second

    assert (
        "resuming from step 3"
        in subprocess.run(command, env=on_cpus(1), check=True, **output).stdout
    )
    subprocess.run([*command, "--runs", tmp_path / "alone"], env=on_cpus(1), check=True, **output)

    logs = sorted((tmp_path / "alone").glob("stages/*/metrics.jsonl"))
    for log in logs:
        theirs = tmp_path / "runs" / log.relative_to(tmp_path / "alone")
        one, two = (
            [json.loads(line)["loss"] for line in read_lines(path)] for path in (log, theirs)
        )
        assert len(one) == 6 and two == pytest.approx(one, rel=1e-4)
    (ids,), (their_ids,) = (
        (tmp_path / runs).glob("stages/distill*/targets.ids.npy") for runs in ("alone", "runs")
    )
    assert len(logs) == 2 and ids.read_bytes() == their_ids.read_bytes()


def test_the_launch_scripts_dry_run_keeps_each_argument_whole():
    script, odd = Path(__file__).parents[1] / "experiments" / "launch_tpu.sh", "it's $(odd)"
    command = [script, "--dry-run", "tpu", "zone", "bucket", "sweep", "wmt14", "--only", odd]
    words = shlex.split(subprocess.check_output(command, text=True))
    assert words.count("gcloud") == words.count("--worker") == 3
    remote = shlex.split(words[-1])
    start = remote.index("sweep")
    assert (
        remote[start : start + 6] == ["sweep", "--runs", "natjax-bucket/runs/tpu", *command[6:]]
        and "--coordinator" in remote
    )
