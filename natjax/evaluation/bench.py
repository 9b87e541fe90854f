"""The decode benchmark: text in to text out, every system interleaved in one run.

All systems see the same sentences. Every shape is warmed up first, and its compile time is
reported apart.
"""

import importlib.metadata
import tempfile
import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from natjax.console import columns, progress
from natjax.data.rows import Rows
from natjax.errors import require, unknown
from natjax.evaluation import floor, metrics
from natjax.evaluation.footprint import peak_megabytes
from natjax.evaluation.peer import Peer
from natjax.evaluation.systems import OURS, PEER, Open, System, has_peer, peers
from natjax.inference.translator import Translator
from natjax.models.model import Encoder
from natjax.runtime import hardware
from natjax.search.left_to_right import Greedy

_LENGTH_BANDS = (1, 11, 21, 41)  # where each starts, in source pieces


@dataclass(frozen=True)
class Benchmark:
    sentences: int = 256  # that are timed one at a time
    bulk: int | None = None  # that are timed in batches; by default as many
    repeats: int = 3
    searches: Sequence[str] = ()  # each NAME or MODEL:NAME; by default all
    sizes: Sequence[int] | None = None  # of batches, besides 1 and the engine's own choice
    peer: Callable[..., Peer] | None = Peer  # it joins in where CTranslate2 is installed
    thorough: bool = True  # also measure floors and peak memory

    def run(
        self,
        models: dict[str, Open],
        sources: list[str],
        references: list[str] | None = None,
    ) -> dict[str, Any]:
        """Each of `models` opens a `Translator`. To be `thorough`, it does so in any process."""
        filled = [i for i, source in enumerate(sources) if source.strip()]
        require(bool(filled), "The source file has no text to time.")
        few, many = (_spread(filled, n) for n in (self.sentences, self.bulk or self.sentences))
        alone, bulk = ([sources[i] for i in chosen] for chosen in (few, many))
        references = references and [references[i] for i in many]
        usual = (16, 64) if jax.default_backend() == "cpu" else (256,)
        sizes = *sorted({*(usual if self.sizes is None else self.sizes)} - {1}), None

        systems, packages = self._ours(models), ["jax", "jaxlib", "flax"]
        with tempfile.TemporaryDirectory() as scratch:
            if self.peer and has_peer():
                systems += peers(systems, Path(scratch), self.peer)
                packages.append(PEER)
            once = [(size, system) for size in (1, *sizes) for system in systems]
            # In one bar, compiling would multiply the time that seems to be left.
            for label, turns in [("warming up", once), ("timing", once * self.repeats)]:
                with progress(label, len(turns)) as report:
                    for done, (size, system) in enumerate(turns, 1):
                        system.run(alone if size == 1 else bulk, size)
                        report(done)
            rows = [self._figures(system, alone, bulk, references) for system in systems]
        return {
            "hardware": hardware(),
            "versions": {name: importlib.metadata.version(name) for name in packages},
            "sentences": len(alone),
            "bulk": len(bulk),
            "repeats": self.repeats,
            "systems": rows,
        }

    def _ours(self, models: dict[str, Open]) -> list[System]:
        translators: dict[str, Translator] = {name: open_() for name, open_ in models.items()}
        offered = [
            (name, search) for name, t in translators.items() for search in t.folder.searches
        ]
        names = dict.fromkeys(search for _, search in offered)
        for search in self.searches:
            if search not in (*names, *map(":".join, offered)):
                raise unknown("search for these models", search, names)
        return [
            System(name, search, translators[name], models[name])
            for name, search in offered
            if {search, f"{name}:{search}"} & {*(self.searches or names)}
        ]

    def _figures(
        self, system: System, alone: list[str], bulk: list[str], references: list[str] | None
    ) -> dict[str, Any]:
        translator, folder = system.translator, system.translator.folder
        # The first round is the warm-up.
        timed = {size: np.array(rounds[1:]) for size, rounds in system.seconds.items()}
        rates = {n: len(system.outputs[n]) / np.median(t.sum(1)) for n, t in timed.items()}
        best, latency_ms = max(rates, key=lambda size: rates[size]), 1000 * timed[1]
        outputs = system.outputs[max([*rates][1:], key=lambda size: rates[size])]
        band = np.digitize([len(ids) - 1 for ids in translator.encode(alone)], _LENGTH_BANDS) - 1
        search = translator.search(system.search)
        figures = {
            "model": system.model,
            "search": system.search,
            **system.describe(),
            "shortlist": system.shortlisted,
            "toy": folder.is_toy,
            "weights": folder.trained.weights,
            "autoregressive_greedy": isinstance(search, Greedy) and search.candidates == 1,
            "latency_ms": {"median": np.median(latency_ms), "p95": np.percentile(latency_ms, 95)},
            "latency_ms_by_length": {
                f"from {_LENGTH_BANDS[b]}": np.median(latency_ms[:, band == b])
                for b in np.unique(band)
            },
            "sentences_per_second": rates[best],
            "best_batch": best,
            "sentences_per_second_by_batch": rates,
            "compile_seconds": system.compile_seconds,
            "repeated_words": metrics.repeated_word_rate(outputs),
        }
        if references is not None:
            figures |= metrics.quality(bulk, outputs, references, folder.pair, folder.is_toy)
            figures["bleu_95"] = metrics.bleu_margin(outputs, references, folder.pair[1])

        parts = [part for line in translator.explain(alone, search) for part in line["parts"]]
        figures["passes"] = sum(part["passes"] for part in parts) / len(alone)
        if self.thorough:
            figures |= _limits(system, figures, parts, bulk)
        return figures


def _limits(
    system: System, figures: dict[str, Any], parts: list[dict[str, Any]], bulk: list[str]
) -> dict[str, Any]:
    """The floor where it is known; on a CPU peak memory, and elsewhere the speed without text."""
    translator, best = system.translator, figures["best_batch"]
    found: dict[str, Any] = {}
    search, model = translator.search(system.search), translator.decoding.model
    is_simple = isinstance(search, Greedy) or (figures["passes"] == 1 and search.candidates == 1)
    if is_simple and type(model.encoder) is Encoder:
        source_N = Rows.of(translator.encode([part["source"] for part in parts])).lengths
        output_N = np.array([part["candidates"][0]["length"] + 1 for part in parts])
        work = floor.work(
            translator.folder, source_N, output_N, search.candidates, system.shortlisted
        )
        found["floor"] = floor.floor(work, figures["precision"])
    if jax.default_backend() == "cpu" and system.open_:
        found["peak_megabytes"] = peak_megabytes(system.open_, bulk[:256], system.choice, best)
    elif figures["engine"] == OURS:
        ids = Rows.of([row for row in translator.encode(bulk) if len(row) <= model.longest])
        run = partial(translator.decoding.translate, translator.params, ids, search, best)
        found["sentences_per_second_ids_to_ids"] = len(ids) / min(timeit.repeat(run, number=1))
    return found


def _spread(items: list[int], most: int) -> list[int]:
    count = min(most, len(items))
    return [items[i * len(items) // count] for i in range(count)]


def baseline_of(systems: list[dict[str, Any]]) -> dict[str, Any]:
    """Speed-ups are against greedy search, CTranslate2's if it ran, or else the first system."""
    return max(systems, key=lambda s: (s["autoregressive_greedy"], s["engine"] == PEER))


def table(report: dict[str, Any]) -> list[str]:
    systems = report["systems"]
    baseline = baseline_of(systems)

    def cells(s: dict[str, Any]) -> dict[str, str]:
        median, least = s["latency_ms"]["median"], s.get("floor")
        return {
            "model": s["model"] + (" (toy)" if s["toy"] else ""),
            "search": s["search"],
            "engine": f"{s['engine']} {s['precision']}" + (", shortlist" if s["shortlist"] else ""),
            "median ms": f"{median:.2f}",
            "p95 ms": f"{s['latency_ms']['p95']:.2f}",
            "speed-up": f"{baseline['latency_ms']['median'] / median:.2f}",
            "sentences/s": f"{s['sentences_per_second']:.0f}",
            "at batch": str(s["best_batch"] or "own"),
            "over floor": f"{median / least['latency_ms']:.1f}, "
            f"{least['sentences_per_second'] / s['sentences_per_second']:.1f}"
            if least
            else "-",
            "passes": f"{s['passes']:.1f}",
            "compile s": f"{s['compile_seconds']:.0f}",
            "peak MB": f"{s['peak_megabytes']:.0f}" if s.get("peak_megabytes") else "-",
            "BLEU": f"{s['bleu']:.2f} ± {s['bleu_95']:.1f}" if "bleu" in s else "-",
        }

    return [
        *columns([[*cells(baseline)], *([*cells(s).values()] for s in systems)]),
        f"Latency is at batch 1; speed-up is over {baseline['model']}, {baseline['search']}, in "
        f"{baseline['engine']}. Over floor is for latency and for throughput.",
        f"{report['sentences']} sentences alone and {report['bulk']} in batches, "
        f"{report['repeats']} rounds, {report['hardware']}, jax {report['versions']['jax']}.",
        *([report["note"]] if "note" in report else []),
    ]
