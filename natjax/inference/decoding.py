"""Ids to ids: sentences are sorted into a few shapes, and each shape is compiled once."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import flax.errors
import jax
import numpy as np

from natjax.data.rows import Rows
from natjax.data.shortlist import Shortlist
from natjax.errors import MISFIT, UserError
from natjax.inference.buckets import Bucket, buckets, width_for
from natjax.inference.folder import ModelFolder
from natjax.layers.precision import for_decoding
from natjax.models.left_to_right import LeftToRight
from natjax.models.model import Trained
from natjax.runtime import compiled, cores, memory_advice, replicate, shard_rows, training_precision
from natjax.search.base import Candidate, Search
from natjax.structs import EOS, IMPOSSIBLE, Params, Plan, Source, round_up

T = TypeVar("T")
_Inputs = tuple[jax.Array, Source | None]  # what `Model.encode` takes

# The most that is decoded or scored in one piece, since attention is quadratic.
MAX_PIECES = 1024
_OUT_OF_MEMORY = (
    "Decoding ran out of memory. Lower the search's beams, lengths or samples with --set, or give "
    "translate and evaluate a lower --batch-size."
)


def _in_streams(run: Callable[[Bucket], T], work: list[Bucket], count: int) -> Iterator[T]:
    """So many batches at a time, so that one's serial parts overlap another's products."""
    if min(len(work), count) < 2:
        yield from map(run, work)
        return
    streams = ThreadPoolExecutor(count)
    try:
        yield from streams.map(run, work)
    finally:
        streams.shutdown(cancel_futures=True)


class Decoding:
    """A model's compiled calls. New weights of the same model reuse them."""

    def __init__(self, folder: ModelFolder, precision: str) -> None:
        self.model, self.precision = folder.trained.model, precision
        self.compile_seconds = 0.0
        self._tokenizer, self._bert = folder.tokenizer, folder.bert
        if self._bert:
            # int8 would lose too much beside the few very large entries of BERT's states.
            exact = "float32" if precision == "float32" else training_precision()
            self._bert_params = replicate(self._bert.params(exact))
        teacher = folder.teacher and folder.teacher.trained
        self._teacher = teacher and Trained(teacher.model, self.prepare(teacher.params))
        self._compiled: dict[Any, Any] = {}
        # Each shape compiles once, and calls reach all devices in one order.
        self._lock = threading.Lock()

    def prepare(self, params: Params, shortlist: Shortlist | None = None) -> Params:
        """Weights as the other methods take them. Only int8 trades exactness for a shortlist."""
        listed = {"shortlist": shortlist} if self.precision == "int8" else {}
        return replicate(for_decoding(params, self.precision) | listed)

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
        done = 0
        for indices, best_BxT, _ in self._batches(params, sources, search, batch_size, True):
            for index, row in zip(indices, best_BxT.tolist(), strict=False):
                results[index] = row[: row.index(EOS) + 1]
            report(done := done + len(indices))
        return results

    @memory_advice(_OUT_OF_MEMORY)
    def candidates(
        self, params: Params, sources: Rows, search: Search, batch_size: int | None = None
    ) -> list[list[Candidate]]:
        """All that the search chose among for each source, best first."""
        results: list[list[Candidate]] = [[] for _ in range(len(sources))]
        for indices, found, plan in self._batches(params, sources, search, batch_size, False):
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
        only_best: bool,
    ) -> Iterator[tuple[np.ndarray, Any, Plan | None]]:
        """Each batch's indices, its `Hypotheses` or only their best tokens, and its plan."""
        teacher = self._teacher.params if self._teacher and search.needs_teacher else None
        lengths, inputs_of = self._inputs(sources)

        def run(bucket: Bucket) -> tuple[np.ndarray, Any, Plan | None]:
            inputs, width, plan = inputs_of(bucket), bucket.width, None
            if search.plans:
                source, plan, longest = self._call(self._plan, (search,), params, inputs)
                # Leave room for the closing EOS.
                width = round_up(width_for(int(longest) + 1), self.model.decoder.multiple)
                found = self._call(
                    self._fill, (search, width, only_best), params, teacher, source, plan
                )
            else:
                found = self._call(
                    self._search, (search, width, only_best), params, teacher, inputs
                )
            return bucket.indices, jax.tree.map(np.asarray, found), plan

        # A step from left to right reads all weights for few slots, and so wants more rows.
        slots = (
            0.5 if isinstance(self.model.decoder, LeftToRight) else self.model.decoder.upsampling
        )
        spread = max(slots * search.candidates, 1)
        streams = min(cores(), batch_size or 2, 2) if jax.local_device_count() == 1 else 1
        work = buckets(lengths, spread, batch_size and batch_size // streams)
        return _in_streams(run, [*work], streams)

    @memory_advice(_OUT_OF_MEMORY)
    def score(self, params: Params, sources: Rows, targets: Rows) -> np.ndarray:
        scores = np.zeros(len(sources))
        lengths, inputs_of = self._inputs(sources)
        lengths = np.maximum(lengths, targets.lengths)
        for indices, rows, width in buckets(lengths, 4 * self.model.decoder.upsampling):
            bucket = Bucket(indices, rows, round_up(width, self.model.decoder.multiple))
            ids = inputs_of(bucket), shard_rows(targets.padded(*bucket))
            scores[indices] = np.asarray(self._call(self._score, (), params, *ids))[: len(indices)]
        return scores

    def _inputs(self, sources: Rows) -> tuple[np.ndarray, Callable[[Bucket], _Inputs]]:
        """The slots that each source needs, and the function that makes a batch of them."""
        if self._bert is None:
            return sources.lengths, lambda bucket: (shard_rows(sources.padded(*bucket)), None)
        bert = self._bert
        theirs = bert.encode(self._tokenizer.decode([*sources]))

        def inputs(bucket: Bucket) -> _Inputs:
            ids_BxS, bert_BxS = shard_rows([side.padded(*bucket) for side in (sources, theirs)])
            return ids_BxS, self._call(bert.read, (), self._bert_params, bert_BxS)

        return np.maximum(sources.lengths, theirs.lengths), inputs

    def _call(self, function: Callable[..., Any], static: tuple[Any, ...], *arrays: Any) -> Any:
        """Compile ahead of the call, which keeps compile time apart from decoding time."""
        data = [array for array in arrays if not isinstance(array, dict)]
        key = function.__name__, static, tuple(leaf.shape for leaf in jax.tree.leaves(data))
        with self._lock:
            if key not in self._compiled:
                began = time.perf_counter()
                jitted = jax.jit(function, static_argnums=range(len(static)))
                # Unless told, an accelerator rounds the operands of float32 products. A CPU never
                # does, and if told it multiplies a lone row ten times slower.
                is_told = self.precision == "float32" and jax.default_backend() != "cpu"
                try:
                    with jax.default_matmul_precision("highest" if is_told else None):
                        self._compiled[key] = compiled(jitted.lower(*static, *arrays))
                except (
                    flax.errors.ScopeParamShapeError,
                    flax.errors.ScopeParamNotFoundError,
                ) as error:
                    raise UserError(MISFIT) from error
                self.compile_seconds += time.perf_counter() - began
            if jax.local_device_count() > 1:
                return self._compiled[key](*arrays)
        return self._compiled[key](*arrays)

    def _plan(
        self, search: Search, params: Params, inputs: _Inputs
    ) -> tuple[Source, Plan, jax.Array]:
        model = self.model.bind({"params": params})
        source = model.encode(*inputs)
        plan = search.plan(model, source)
        return source, plan, plan.length_BxK.max(initial=0, where=source.mask_BxS[:, :1])

    def _fill(
        self,
        search: Search,
        width: int,
        only_best: bool,
        params: Params,
        teacher_params: Params | None,
        source: Source,
        plan: Plan | None,
    ) -> Any:
        teacher = None
        if self._teacher and teacher_params:
            teacher = self._teacher.model.bind({"params": teacher_params})
        found = search.fill(self.model.bind({"params": params}), teacher, source, plan, width)
        if not only_best:
            return found
        tokens_BxKxT, score_BxK = found[:2]
        if search.candidates == 1:
            return tokens_BxKxT[:, 0]
        return tokens_BxKxT[np.arange(len(score_BxK)), score_BxK.argmax(-1)]

    def _search(
        self,
        search: Search,
        width: int,
        only_best: bool,
        params: Params,
        teacher: Params | None,
        inputs: _Inputs,
    ) -> Any:
        source = self.model.bind({"params": params}).encode(*inputs)
        return self._fill(search, width, only_best, params, teacher, source, None)

    def _score(self, params: Params, inputs: _Inputs, target_BxT: jax.Array) -> jax.Array:
        return self.model.bind({"params": params}).score(inputs[0], target_BxT, inputs[1])
