"""`make scale`: the time and memory of the stages that read a whole corpus, on a generated one."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from natjax.cli.common import emit

_WORDS, _AT_ONCE = 200_000, 50_000
_BUILD = """
import sys
from pathlib import Path
from natjax.pipeline.cache import Cache
from natjax.pipeline.runner import Run
run = Run.resolve("fertility", sys.argv[1], "a-b", "base", settings=["teacher=none"])
Cache(Path(sys.argv[1])).build(getattr(run.experiment.train(run.data), sys.argv[2]))
"""


def scale(
    pairs: int = 500_000,
    align: Annotated[bool, typer.Option(help="Also time the aligner.")] = False,
    start: Annotated[bool, typer.Option(help="Also time a tiny model's first step.")] = False,
) -> None:
    """Each figure is for a whole process of its own, at `base`'s vocabulary of 32,000."""
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder), pairs)
        emit(
            [f"{pairs} pairs, {sum(p.stat().st_size for p in Path(folder).iterdir()) / 1e6:.0f} MB"]
        )
        _measure("tokenizing", ["-c", _BUILD, folder, "data"])
        if align:
            _measure("aligning", ["-c", _BUILD, folder, "tags"])
        if start:
            command = ["-m", "natjax", "train", "transformer", "--data", folder, "--pair", "a-b"]
            command += ["--runs", folder, "--set", "data.vocabulary=32000"]
            _measure("starting to train", command, until="compiled in")


def generate(folder: Path, pairs: int) -> None:
    """Sources of 5 to 40 words by Zipf's law. A target has a word for each, shuffled a little."""
    rng = np.random.default_rng(0)
    syllables = [
        c + v for c in "bdfghklmnprstvz" for v in ("a", "e", "i", "o", "u", "ä", "an", "er")
    ]
    chances = np.cumsum(1 / np.arange(1, _WORDS + 1))

    def lexicon() -> np.ndarray:
        # Frequent words are short.
        sizes = 1 + np.log10(np.arange(1, _WORDS + 1)) * 0.6
        drawn = rng.choice(syllables, (_WORDS, 4)).tolist()
        return np.array(["".join(w[: int(n)]) for w, n in zip(drawn, sizes, strict=True)], object)

    lexicons = lexicon(), lexicon()
    with (folder / "train.a").open("wb") as sources, (folder / "train.b").open("wb") as targets:
        for done in range(0, pairs, _AT_ONCE):
            lengths = rng.integers(5, 41, min(_AT_ONCE, pairs - done))
            ends = lengths.cumsum()
            words = np.searchsorted(chances, rng.random(ends[-1]) * chances[-1])
            places = (
                np.arange(ends[-1]) + rng.normal(size=ends[-1]) + np.repeat(ends, lengths) * 100
            )
            for stream, names, order in zip(
                (sources, targets), lexicons, (words, words[places.argsort()]), strict=True
            ):
                text = names[order].tolist()
                lines = (
                    " ".join(text[end - n : end]) + "\n"
                    for end, n in zip(ends.tolist(), lengths.tolist(), strict=True)
                )
                stream.write("".join(lines).encode())


def _measure(name: str, arguments: list[str], until: str | None = None) -> None:
    began, said = time.monotonic(), []
    with subprocess.Popen([sys.executable, *arguments], stderr=subprocess.PIPE, text=True) as job:
        for line in job.stderr or ():
            said.append(f"  {time.monotonic() - began:4.0f} s  {line.strip()}")
            if until and until in line:
                job.kill()
        _, status, usage = os.wait4(job.pid, 0)
    seconds = time.monotonic() - began
    if status and not (until and until in said[-1]):
        sys.exit("\n".join([*said, f"{name} failed"]))
    emit([f"{name}: {seconds:.0f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB at most", *said])
