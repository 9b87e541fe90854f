"""`kill -9` in every kind of stage changes no bit of the result."""

import random
import subprocess
import sys
import time
from collections import Counter

import pytest

# Saves come often here, so that kills land inside them too.
PROGRAM = """
from natjax import cli
from natjax.pipeline.stages import distill
from natjax.training import loop
loop.CHECKPOINT_SECONDS, loop.SAVING_SHARE, distill.SHARD_ON_CPU = 0.2, 0.5, 256
cli.main()
"""
# What a stage says once its work is under way, how many kills it gets, and within how many seconds.
KILLS = [
    ("Learning up to", 2, 0.1),
    ("Training transformer", 5, 6),
    ("Distilling:", 3, 2),
    ("Aligning the", 2, 0.2),
    ("Training fertility", 4, 8),
    ("Fine-tuning", 2, 8),
    ("Translating", 2, 1),
]


@pytest.mark.slow
def test_twenty_kills_end_in_the_same_weights(tmp_path):
    def command(runs):
        options = ["--steps=600", "--runs", tmp_path / runs, "--out", tmp_path / runs / "model"]
        options += [
            "--set=size.layers=1",
            "--set=size.block.width=16",
            "--set=size.block.dropout=0.1",
        ]
        return [
            sys.executable,
            "-c",
            PROGRAM,
            "train",
            "fertility",
            *options,
            "--set=size.schedule.batch_tokens=256",
        ]

    subprocess.run(command("whole"), check=True)
    rng, killed, resumed = random.Random(0), Counter(), Counter()
    for announcement, count, seconds in KILLS:
        for _ in range(count):
            with subprocess.Popen(command("cut"), stderr=subprocess.PIPE, text=True) as job:
                if any(line.startswith(announcement) for line in job.stderr):
                    time.sleep(rng.uniform(0, seconds))
                    killed[announcement] += job.poll() is None
                job.kill()
                resumed[announcement] += "resuming from" in job.stderr.read()
    subprocess.run(command("cut"), check=True)

    print(killed, resumed)
    assert killed.total() == 20
    for name in ("weights.safetensors", "teacher/weights.safetensors", "tokenizer.model"):
        whole, cut = ((tmp_path / runs / "model" / name).read_bytes() for runs in ("whole", "cut"))
        assert whole == cut
