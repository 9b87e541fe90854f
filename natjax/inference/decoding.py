"""Ids to ids: sentences are sorted into a few shapes, and each shape is compiled once."""

import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import flax.errors
import jax
import numpy as np

from natjax.data.rows import Rows
from natjax.errors import UserError
from natjax.layers.products import in_precision
from natjax.models.model import Model, Trained
from natjax.runtime import compiled, memory_advice, replicate, shard_rows
from natjax.search.base import Candidate, Search
from natjax.structs import EOS, IMPOSSIBLE, Hypotheses, Params, Plan, Source, round_up

# The most that is decoded or scored in one piece, since attention is quadratic.
MAX_PIECES = 1024
_OUT_OF_MEMORY = (
    "Decoding ran out of memory. Lower the search's beams, lengths or samples with --set, or give "
    "translate and evaluate a lower --batch-size."
)


def width_for(length: int) -> int:
    """The next of 16, 24, 32, 48, 64, 96, ..."""
    length = max(int(length), 16)
    return int(round_up(length, 2 ** max((length - 1).bit_length() - 2, 3)))


def _groups(
    lengths: np.ndarray, spread: float, batch_size: int | None = None
) -> Iterator[tuple[np.ndarray, int, int]]:
    """(indices, rows, width) for each batch, longest first. A token takes `spread` slots."""
    slots = 4096 if jax.default_backend() == "cpu" else 65536
    order = np.argsort(-lengths, kind="stable")
    # Few sentences get few rows, in powers of four so that few shapes are compiled.
    enough = 4 ** (((len(order) - 1).bit_length() + 1) // 2)
    while len(order):
        width = width_for(lengths[order[0]])
        fitting = max(int(slots / (width * max(spread, 2))), 1)
        rows = min(batch_size or fitting, enough)
        yield order[:rows], rows, width
        order = order[rows:]


class Decoding:
    """A model's compiled calls. New weights of the same model reuse them."""

    def __init__(self, model: Model, precision: str, teacher: Trained | None = None) -> None:
        self.model, self.precision = model, precision
        self.compile_seconds = 0.0
        self._teacher = teacher and Trained(teacher.model, self.prepare(teacher.params))
        self._compiled: dict[Any, Any] = {}
        # Each shape compiles once, and calls reach all devices in one order.
        self._lock = threading.Lock()

    def prepare(self, params: Params) -> Params:
        """Weights as the other methods take them."""
        return in_precision(replicate(params), self.precision)

    @memory_advice(_OUT_OF_MEMORY)
    def translate(
        self,
        params: Params,
        sources: Rows,
        search: Search,
        batch_size: int | None = None,
        report: Callable[[int], None] = lambda done: None,
    ) -> list[list[int]]:
        """The best translation of each source, closed by EOS."""
        results: list[list[int]] = [[] for _ in range(len(sources))]
        for indices, found, _ in self._batches(params, sources, search, batch_size, report):
            tokens_BxKxT, score_BxK = map(np.asarray, found[:2])
            best_BxT = tokens_BxKxT[np.arange(len(score_BxK)), score_BxK.argmax(-1)]
            for index, row in zip(indices, best_BxT.tolist(), strict=False):
                results[index] = row[: row.index(EOS) + 1]
        return results

    @memory_advice(_OUT_OF_MEMORY)
    def candidates(
        self, params: Params, sources: Rows, search: Search, batch_size: int | None = None
    ) -> list[list[Candidate]]:
        """All that the search chose among for each source, best first."""
        results: list[list[Candidate]] = [[] for _ in range(len(sources))]
        for indices, found, plan in self._batches(params, sources, search, batch_size):
            nothing = np.zeros((*found.score_BxK.shape, 0))
            fields = *found[:2], plan and plan.choice_BxKxC, found.origin_BxKxT
            lists = (np.asarray(nothing if field is None else field).tolist() for field in fields)
            for index, *own in zip(indices, *lists, strict=False):
                ranked = sorted(zip(*own, strict=True), key=lambda candidate: -candidate[1])
                results[index] = [
                    Candidate(row[: (end := row.index(EOS) + 1)], score, choice, origin[:end])
                    for rank, (row, score, choice, origin) in enumerate(ranked)
                    if rank == 0 or score > IMPOSSIBLE / 2
                ]
        return results

    def _batches(
        self,
        params: Params,
        sources: Rows,
        search: Search,
        batch_size: int | None,
        report: Callable[[int], None] = lambda done: None,
    ) -> Iterator[tuple[np.ndarray, Hypotheses, Plan | None]]:
        teacher = self._teacher.params if self._teacher and search.needs_teacher else None
        done, spread = 0, max(search.candidates, self.model.decoder.upsampling)
        for indices, rows, width in _groups(sources.lengths, spread, batch_size):
            ids_BxS, plan = shard_rows(sources.padded(indices, rows, width)), None
            if search.plans:
                source, plan, longest = self._call(self._plan, (search,), params, ids_BxS)
                # Leave room for the closing EOS.
                width = round_up(width_for(int(longest) + 1), self.model.decoder.multiple)
                found = self._call(self._fill, (search, width), params, teacher, source, plan)
            else:
                found = self._call(self._search, (search, width), params, teacher, ids_BxS)
            yield indices, found, plan
            report(done := done + len(indices))

    @memory_advice(_OUT_OF_MEMORY)
    def score(self, params: Params, sources: Rows, targets: Rows) -> np.ndarray:
        scores = np.zeros(len(sources))
        lengths = np.maximum(sources.lengths, targets.lengths)
        for indices, rows, width in _groups(lengths, 4 * self.model.decoder.upsampling):
            width = round_up(width, self.model.decoder.multiple)
            ids = shard_rows([side.padded(indices, rows, width) for side in (sources, targets)])
            scores[indices] = np.asarray(self._call(self._score, (), params, *ids))[: len(indices)]
        return scores

    def _call(self, function: Callable[..., Any], static: tuple[Any, ...], *arrays: Any) -> Any:
        """Compile ahead of the call, which keeps compile time apart from decoding time."""
        data = [array for array in arrays if not isinstance(array, dict)]
        key = function.__name__, static, tuple(leaf.shape for leaf in jax.tree.leaves(data))
        with self._lock:
            if key not in self._compiled:
                began = time.perf_counter()
                jitted = jax.jit(function, static_argnums=range(len(static)))
                try:
                    self._compiled[key] = compiled(jitted.lower(*static, *arrays))
                except (
                    flax.errors.ScopeParamShapeError,
                    flax.errors.ScopeParamNotFoundError,
                ) as error:
                    raise UserError(
                        "The model folder is damaged: its weights do not fit its model.json. "
                        "Copy or train it again."
                    ) from error
                self.compile_seconds += time.perf_counter() - began
            return self._compiled[key](*arrays)

    def _plan(
        self, search: Search, params: Params, ids_BxS: jax.Array
    ) -> tuple[Source, Plan, jax.Array]:
        model = self.model.bind({"params": params})
        source = model.encode(ids_BxS)
        plan = search.plan(model, source)
        return source, plan, plan.length_BxK.max(initial=0, where=source.mask_BxS[:, :1])

    def _fill(
        self,
        search: Search,
        width: int,
        params: Params,
        teacher_params: Params | None,
        source: Source,
        plan: Plan | None,
    ) -> Hypotheses:
        teacher = None
        if self._teacher and teacher_params:
            teacher = self._teacher.model.bind({"params": teacher_params})
        return search.fill(self.model.bind({"params": params}), teacher, source, plan, width)

    def _search(
        self, search: Search, width: int, params: Params, teacher: Params | None, ids: jax.Array
    ) -> Hypotheses:
        source = self.model.bind({"params": params}).encode(ids)
        return self._fill(search, width, params, teacher, source, None)

    def _score(self, params: Params, source_BxS: jax.Array, target_BxT: jax.Array) -> jax.Array:
        return self.model.bind({"params": params}).score(source_BxS, target_BxT)
