"""The decode benchmark: text in to text out, every system interleaved in one run.

A system is a model with one of its searches. All of them see the same sentences, width buckets
and precision. Every shape is warmed up first, and its compile time is reported apart.
"""

import importlib.metadata
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from natjax.console import columns, progress
from natjax.errors import require, unknown
from natjax.evaluation import metrics
from natjax.inference.translator import Translator
from natjax.runtime import hardware
from natjax.search.left_to_right import Greedy

_LENGTH_BANDS = (1, 11, 21, 41)  # where each starts, in source pieces


@dataclass
class _System:
    model: str
    search: str
    translator: Translator
    outputs: list[str] = field(default_factory=list)
    compile_seconds: float = 0.0
    # By batch size, then round, then call. At batch 1 each sentence is a call of its own.
    seconds: dict[int | None, list[Any]] = field(default_factory=lambda: defaultdict(list))

    def run(self, sources: list[str], batch_size: int | None) -> None:
        compiled = self.translator.decoding.compile_seconds
        calls = [[source] for source in sources] if batch_size == 1 else [sources]
        outputs, seconds = [], []
        for lines in calls:
            began = time.perf_counter()
            outputs += self.translator.translate(lines, self.search, batch_size=batch_size)
            seconds.append(time.perf_counter() - began)
        self.seconds[batch_size].append(seconds)
        self.compile_seconds += self.translator.decoding.compile_seconds - compiled
        if batch_size == 1:
            self.outputs = outputs

    def figures(self, sources: list[str], references: list[str] | None) -> dict[str, Any]:
        translator, folder = self.translator, self.translator.folder
        # The first round is the warm-up.
        timed = {size: np.array(rounds[1:]) for size, rounds in self.seconds.items()}
        rates = {size: len(sources) / np.median(t.sum(1)) for size, t in timed.items()}
        best, latency_ms = max(rates, key=lambda size: rates[size]), 1000 * timed[1]
        band = np.digitize([len(ids) - 1 for ids in translator.encode(sources)], _LENGTH_BANDS) - 1
        search = translator.search(self.search)
        lines = translator.explain(sources, search, batch_size=best)
        figures = {
            "model": self.model,
            "search": self.search,
            "toy": folder.is_toy,
            "weights": folder.trained.weights,
            "precision": translator.decoding.precision,
            "autoregressive_greedy": type(search) is Greedy,
            "latency_ms": {"median": np.median(latency_ms), "p95": np.percentile(latency_ms, 95)},
            "latency_ms_by_length": {
                f"from {_LENGTH_BANDS[b]}": np.median(latency_ms[:, band == b])
                for b in np.unique(band)
            },
            "sentences_per_second": rates[best],
            "best_batch": best,
            "sentences_per_second_by_batch": rates,
            "passes": np.mean([sum(part["passes"] for part in line["parts"]) for line in lines]),
            "compile_seconds": self.compile_seconds,
            "repeated_words": metrics.repeated_word_rate(self.outputs),
        }
        if references is not None:
            figures |= metrics.quality(
                sources, self.outputs, references, folder.pair, folder.is_toy
            )
            figures["bleu_95"] = metrics.bleu_margin(self.outputs, references, folder.pair[1])
        return figures


def benchmark(
    translators: dict[str, Translator],
    sources: list[str],
    references: list[str] | None = None,
    searches: Sequence[str] = (),
    sentences: int = 256,
    repeats: int = 3,
    sizes: Sequence[int | None] = (),
) -> dict[str, Any]:
    """Time each model with the named searches that it has, or with all of its own.

    `sizes` are the batch sizes to try. They start with 1, and None is the translator's own choice.
    """
    offered = [(model, search) for model, t in translators.items() for search in t.folder.searches]
    names = dict.fromkeys(search for _, search in offered)
    for search in searches:
        if search not in names:
            raise unknown("search for these models", search, names)
    systems = [_System(m, s, translators[m]) for m, s in offered if not searches or s in searches]

    filled = [i for i, source in enumerate(sources) if source.strip()]
    require(bool(filled), "The source file has no text to time.")
    count = min(sentences, len(filled))
    chosen = [filled[i * len(filled) // count] for i in range(count)]
    sources = [sources[i] for i in chosen]
    references = references and [references[i] for i in chosen]

    sizes = sizes or ((1, 8, 64) if jax.default_backend() == "cpu" else (1, 64, 256))
    rounds = [(size, s) for _ in range(1 + repeats) for size in sizes for s in systems]
    with progress("timing", len(rounds)) as report:
        for done, (size, system) in enumerate(rounds, 1):
            system.run(sources, size)
            report(done)
    return {
        "hardware": hardware(),
        "versions": {name: importlib.metadata.version(name) for name in ("jax", "jaxlib", "flax")},
        "sentences": count,
        "repeats": repeats,
        "systems": [system.figures(sources, references) for system in systems],
    }


def table(report: dict[str, Any]) -> list[str]:
    """Speed-ups are against the first autoregressive greedy search, or else the first system."""
    systems = report["systems"]
    baseline = next((s for s in systems if s["autoregressive_greedy"]), systems[0])
    rows = [
        [
            "model",
            "search",
            "median ms",
            "p95 ms",
            "speed-up",
            "sentences/s",
            "at batch",
            "passes",
            "compile s",
            "BLEU",
        ]
    ]
    for s in systems:
        latency = s["latency_ms"]
        rows.append(
            [
                s["model"] + (" (toy)" if s["toy"] else ""),
                s["search"],
                f"{latency['median']:.1f}",
                f"{latency['p95']:.1f}",
                f"{baseline['latency_ms']['median'] / latency['median']:.2f}",
                f"{s['sentences_per_second']:.0f}",
                str(s["best_batch"]),
                f"{s['passes']:.1f}",
                f"{s['compile_seconds']:.0f}",
                f"{s['bleu']:.1f} ± {s['bleu_95']:.1f}" if "bleu" in s else "-",
            ]
        )
    return [
        *columns(rows),
        f"Latency is at batch 1; speed-up is over {baseline['model']}, {baseline['search']}.",
        f"{report['sentences']} sentences, {report['repeats']} rounds, {baseline['precision']}, "
        f"{report['hardware']}, jax {report['versions']['jax']}.",
    ]
