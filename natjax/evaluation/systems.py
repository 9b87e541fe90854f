"""What the benchmark times: a model with one of its searches, in our engine or in CTranslate2."""

import importlib.util
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import jax

from natjax.evaluation.peer import Options, Peer
from natjax.inference.export import is_exportable, to_ctranslate2
from natjax.inference.translator import Translator
from natjax.runtime import cores
from natjax.search.base import SLACK
from natjax.search.left_to_right import Greedy

OURS, PEER = "natjax", "ctranslate2"
Open = Callable[[], Any]


@dataclass
class System:
    model: str
    search: str
    translator: Translator
    open_: Open | None  # gives a fresh engine, in any process
    # By batch size, then round, then call. At batch 1 each sentence is a call of its own.
    seconds: dict[int | None, list[Any]] = field(default_factory=lambda: defaultdict(list))
    outputs: dict[int | None, list[str]] = field(default_factory=dict)
    compile_seconds: float = 0.0

    def run(self, sources: list[str], batch_size: int | None) -> None:
        engine, choice = self.engine(sources, batch_size), self.choice
        compiled = self.translator.decoding.compile_seconds
        calls = [[source] for source in sources] if batch_size == 1 else [sources]
        outputs, seconds = [], []
        for lines in calls:
            began = time.perf_counter()
            outputs += engine.translate(lines, choice, batch_size=batch_size)
            seconds.append(time.perf_counter() - began)
        self.seconds[batch_size].append(seconds)
        self.outputs[batch_size] = outputs
        self.compile_seconds += self.translator.decoding.compile_seconds - compiled

    def engine(self, sources: list[str], batch_size: int | None) -> Any:
        return self.translator

    @property
    def choice(self) -> Any:
        """The search, as the engine takes it."""
        return self.search

    @property
    def shortlisted(self) -> bool:
        return self.translator.params.get("shortlist") is not None

    def describe(self) -> dict[str, Any]:
        return {"engine": OURS, "precision": self.translator.decoding.precision}


@dataclass(kw_only=True)
class PeerSystem(System):
    engines: dict[tuple[int, int], tuple[Open, Peer]]  # by workers and threads for each
    vocabulary_map: bool
    chosen: dict[bool, tuple[int, int]] = field(default_factory=dict)  # by whether it is batch 1

    def engine(self, sources: list[str], batch_size: int | None) -> Any:
        """The thread setting that is quickest on a sample, for one sentence and for many."""

        def seconds(setting: tuple[int, int]) -> float:
            calls = (
                [[source] for source in sources[:4]]
                if alone
                else [sources[:: len(sources) // 64 + 1]]
            )
            began = time.perf_counter()
            for lines in calls:
                self.engines[setting][1].translate(lines, self.choice, batch_size=16)
            return time.perf_counter() - began

        if (alone := batch_size == 1) not in self.chosen:
            self.chosen[alone] = min([*self.engines] * 2, key=seconds)
        self.open_, peer = self.engines[self.chosen[alone]]
        return peer

    @property
    def choice(self) -> Options:
        search = self.translator.search(self.search)
        penalty = getattr(search, "length_penalty", 1.0)
        return Options(search.candidates, penalty, self.vocabulary_map)

    @property
    def shortlisted(self) -> bool:
        return self.vocabulary_map

    def describe(self) -> dict[str, Any]:
        settings = {"latency" if alone else "throughput": s for alone, s in self.chosen.items()}
        return {"engine": PEER, "precision": "int8", "inter_and_intra_threads": settings}


def has_peer() -> bool:
    return importlib.util.find_spec(PEER) is not None and jax.default_backend() == "cpu"


def peers(ours: list[System], scratch: Path, kind: Callable[..., Peer] = Peer) -> list[System]:
    """CTranslate2 with each model that it can run: plain, and with its map of the vocabulary."""
    settings = dict.fromkeys([(cores(), 1), (1, cores())])
    engines: dict[str, Any] = {}
    systems: list[System] = []
    for system in ours:
        name, translator, folder = system.model, system.translator, system.translator.folder
        model = folder.trained.model
        if not (is_exportable(model) and isinstance(translator.search(system.search), Greedy)):
            continue
        if name not in engines:
            to_ctranslate2(folder, path := scratch / str(len(engines)))
            opens = {s: partial(kind, path, *s, model.stretch, SLACK) for s in settings}
            engines[name] = {setting: (open_, open_()) for setting, open_ in opens.items()}
        systems += [
            PeerSystem(
                name, system.search, translator, None, engines=engines[name], vocabulary_map=mapped
            )
            for mapped in (False, True)[: 1 + bool(folder.shortlist)]
        ]
    return systems
