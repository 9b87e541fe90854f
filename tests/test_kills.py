"""`kill -9` in every kind of stage changes no bit of the result."""

import random
import subprocess
import sys
import time

import pytest

# Saves come often here, so that kills land inside them too. Compiling would take most of the
# kills, so the program says when it is past that.
PROGRAM = """
import sys
from natjax import cli
from natjax.inference.decoding import Decoding
from natjax.pipeline.stages import distill
from natjax.training import loop, stepper

loop.CHECKPOINT_SECONDS, loop.SAVING_SHARE, distill.SHARD_ON_CPU = 0.1, 0.7, 128

def announcing(method):
    def announced(*arguments):
        result = method(*arguments)
        print("under way", file=sys.stderr, flush=True)
        return result
    return announced

stepper.Stepper.step = announcing(stepper.Stepper.step)
Decoding.translate = announcing(Decoding.translate)
cli.main()
"""
# The lines to wait for, how many kills follow them, and within how many seconds.
KILLS = [
    (["Learning up to"], 2, 0.1),
    (["Training transformer"], 1, 3),
    (["Training transformer", "under way"], 4, 1),
    (["Distilling:", "under way"], 3, 0.3),
    (["Aligning the"], 2, 0.1),
    (["Training fertility", "under way"], 4, 1),
    (["Fine-tuning", "under way", "under way"], 2, 0.5),
    (["Translating"], 2, 0.5),
]


@pytest.mark.slow
def test_twenty_kills_end_in_the_same_weights(tmp_path):
    def command(runs):
        settings = "layers=1", "block.width=16", "block.dropout=0.1", "schedule.batch_tokens=256"
        options = ["--steps=600", "--runs", tmp_path / runs, "--out", tmp_path / runs / "model"]
        options += ["--set=tuning.length=0.3", *(f"--set=size.{setting}" for setting in settings)]
        return [sys.executable, "-c", PROGRAM, "train", "fertility", *options]

    subprocess.run(command("whole"), check=True, capture_output=True)
    rng, kills, said = random.Random(0), 0, []
    for signs, count, seconds in KILLS:
        for _ in range(count):
            with subprocess.Popen(command("cut"), stderr=subprocess.PIPE, text=True) as job:
                lines = (said.append(line) or line for line in job.stderr)
                assert all(any(line.startswith(sign) for line in lines) for sign in signs), signs
                time.sleep(rng.uniform(0, seconds))
                kills += job.poll() is None
                job.kill()
    subprocess.run(command("cut"), check=True, capture_output=True)

    resumed = [line.split()[2] for line in said if "resuming from" in line]
    assert kills == 20 and {"step", "sentence"} == set(resumed)
    for name in ("weights.safetensors", "teacher/weights.safetensors", "tokenizer.model"):
        whole, cut = ((tmp_path / runs / "model" / name).read_bytes() for runs in ("whole", "cut"))
        assert whole == cut
