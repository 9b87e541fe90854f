"""What a finished `natjax train` prints."""

import shlex
import sys
from pathlib import Path
from shutil import which
from typing import Any

from natjax.console import duration
from natjax.data import toy
from natjax.evaluation.metrics import describe
from natjax.pipeline.cache import Cache
from natjax.pipeline.runner import Run

_SAMPLES = 5


def summary(run: Run, cache: Cache, metrics: dict[str, Any], out: Path) -> list[str]:
    corpus, first = run.data.corpus, run.experiment.evaluations(run.data)[0]
    sources = first.text(cache).sources
    outputs = first.translations(cache)[:_SAMPLES]
    lines = [f"Samples from {first.split}, with {first.search_name}:"]
    for source, output in zip(sources, outputs, strict=False):
        is_right = corpus.is_toy and toy.is_right(source, output, corpus.pair)
        verdict = f"  [{'right' if is_right else 'wrong'}]" if corpus.is_toy else ""
        lines += [f"  {source}", f"  -> {output}{verdict}"]

    for split, searches in metrics["scores"].items():
        lines += ["", f"{run.title}, {split}:"]
        for name, figures in searches.items():
            speed = f"{figures['sentences_per_second']:.0f} sentences/s"
            lines.append(f"  {name:<9} {describe(figures)}, {speed}")
        lines.append(f"  {figures['signature']}")
    if corpus.is_toy:
        lines.append("  The toy's BLEU compares with only one of several right translations.")

    training = metrics["training"]
    # Under `make`, the command is in an environment that is not on the PATH.
    command = "natjax" if which("natjax") else shlex.join([sys.executable, "-m", "natjax"])
    sentence = shlex.quote(sources[0])
    return [
        *lines,
        "",
        f"{training['weights'] / 1e6:.2f}M weights, trained in {duration(training['seconds'])} "
        f"on {training['hardware']}. The model is in {out}. Next, try:",
        f"  echo {sentence} | {command} translate {shlex.quote(str(out))}",
    ]
