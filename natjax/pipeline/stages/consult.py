"""The stage in which BERT reads the training sources, once for all epochs."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy

from natjax.console import progress, say
from natjax.data.batching import Feed
from natjax.data.rows import Rows, writing
from natjax.data.streams import in_groups
from natjax.inference.buckets import buckets
from natjax.inference.folder import ModelFolder
from natjax.layers.bert import Bert, check_installed, folder_digest
from natjax.pipeline.cache import Cache, Stage
from natjax.pipeline.stages.distill import Distill
from natjax.pipeline.stages.outside import Outside
from natjax.pipeline.stages.tokenize import Tokenize
from natjax.runtime import training_precision
from natjax.structs import Batch, Source

DISK_SHARE = 0.5  # of the free space, that the states may take


@dataclass(frozen=True)
class Consult(Stage):
    identity: str  # a folder's digest, or the name on the hub
    texts: Tokenize | Distill | Outside
    bert: str = field(compare=False)
    own: Bert | None = field(default=None, compare=False)  # of a model that training goes on from

    @classmethod
    def of(
        cls, bert: str, texts: Tokenize | Distill | Outside, origin: ModelFolder | None
    ) -> "Consult":
        if origin:
            return cls("its own", texts, bert, origin.bert)
        return cls(folder_digest(bert) or bert, texts, bert)

    def describe(self) -> str:
        return f"{self.bert} reads the training sources"

    def check(self) -> None:
        check_installed()

    def load(self, cache: Cache) -> Bert:
        return Bert(safetensors.numpy.load_file(cache.path(self) / "bert.safetensors"))

    def feed(self, cache: Cache, seed: int) -> Feed:
        ids, path = Rows.load(cache.path(self) / "tokens"), cache.path(self) / "states.npy"
        if not path.exists():
            read = _reader(self.load(cache))
            return _Attaching(ids, lambda indices, ids_BxS: read(ids_BxS))
        states = Rows(np.load(path, mmap_mode="r"), ids.offsets)
        return _Attaching(ids, lambda indices, ids_BxS: states.padded(indices, *ids_BxS.shape))

    def run(self, folder: Path, cache: Cache) -> None:
        text, bert = self.texts.load(cache), self.own or Bert.load(self.bert)
        safetensors.numpy.save_file(bert.arrays, folder / "bert.safetensors")
        with writing(folder / "tokens") as append:
            for shard in in_groups(range(len(text.sources))):
                append(bert.encode(text.tokenizer.decode([text.sources[i] for i in shard])))
        ids, path = Rows.load(folder / "tokens"), folder / "states.npy"
        path.unlink(missing_ok=True)
        if 2 * len(ids.ids) * bert.width > DISK_SHARE * shutil.disk_usage(folder).free:
            say("  the states would not fit on the disk, so BERT will read each batch anew")
            return
        states = np.lib.format.open_memmap(path, "w+", np.float16, (len(ids.ids), bert.width))
        read, done = _reader(bert), 0
        with progress("reading", len(ids)) as report:
            for bucket in buckets(ids.lengths, 1):
                for index, row in zip(bucket.indices, read(ids.padded(*bucket)), strict=False):
                    states[ids.offsets[index] : ids.offsets[index + 1]] = row[: ids.lengths[index]]
                report(done := done + len(bucket.indices))
        states.flush()


def _reader(bert: Bert) -> Callable[[np.ndarray], np.ndarray]:
    params, read = jax.device_put(bert.params(training_precision())), jax.jit(bert.read)
    return lambda ids_BxS: np.asarray(read(params, ids_BxS).memory_BxSxD, np.float16)


@dataclass(frozen=True)
class _Attaching(Feed):
    ids: Rows
    states: Callable[[np.ndarray, np.ndarray], np.ndarray]

    def widths(self, sources: Rows) -> np.ndarray:
        return np.maximum(sources.lengths, self.ids.lengths)

    def __call__(self, batch: Batch, indices: np.ndarray, epoch: int) -> Batch:
        ids_BxS = self.ids.padded(indices, *batch.source_BxS.shape)
        states_BxSxD = self.states(indices, ids_BxS).astype(np.float32)
        return batch._replace(context=Source(ids_BxS, states_BxSxD))  # type: ignore[arg-type]
