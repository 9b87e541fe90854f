"""Rows of ids of any length, laid end to end, in memory or mapped from the disk."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from natjax.structs import PAD


@dataclass(frozen=True)
class Rows:
    ids: np.ndarray  # [tokens], or [tokens, columns]
    offsets: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> "Rows":
        ids = np.fromiter(itertools.chain.from_iterable(rows), np.int32)
        return cls(ids, np.cumsum([0, *map(len, rows)]))

    @classmethod
    def joined(cls, arrays: Sequence[np.ndarray]) -> "Rows":
        return cls(np.concatenate(arrays), np.cumsum([0, *map(len, arrays)]))

    @classmethod
    def load(cls, path: Path) -> "Rows":
        """Map what `writing` wrote."""
        files = path.with_suffix(".ids.npy"), path.with_suffix(".offsets.npy")
        return cls(*(np.asarray(np.load(file, mmap_mode="r")) for file in files))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> list[int]:
        return self.ids[self.offsets[index] : self.offsets[index + 1]].tolist()

    def __iter__(self) -> Iterator[list[int]]:
        return map(self.__getitem__, range(len(self)))

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def take(self, indices: np.ndarray | range) -> "Rows":
        indices = np.asarray(indices, int)
        starts, lengths = self.offsets[indices], self.offsets[indices + 1] - self.offsets[indices]
        offsets = np.append(0, lengths.cumsum())
        positions = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        return Rows(self.ids[positions], offsets)

    def padded(self, indices: np.ndarray, rows: int, width: int) -> np.ndarray:
        positions = self.offsets[indices, None] + np.arange(width)
        real = positions < self.offsets[indices + 1, None]
        kind = self.ids.dtype if self.ids.dtype.kind == "f" else np.int32
        array = np.full((rows, width, *self.ids.shape[1:]), PAD, kind)
        array[: len(indices)][real] = self.ids[positions[real]]
        return array


@contextmanager
def writing(path: Path, limit: int = 2**31) -> Iterator[Callable[[Rows], None]]:
    """A function that appends a shard of rows, with ids below `limit`, to the files at `path`."""
    dtype = np.dtype(np.uint16 if limit <= 2**16 else np.int32)
    lengths: list[np.ndarray] = [np.zeros(1, int)]
    shape: list[int] = []

    def write_header() -> None:
        stream.seek(0)
        npy.write_array_header_1_0(
            stream, {"descr": dtype.str, "fortran_order": False, "shape": tuple(shape)}
        )

    def append(rows: Rows) -> None:
        if not shape:
            shape.extend([0, *rows.ids.shape[1:]])
            write_header()  # NumPy leaves room in it for the first axis to grow
        stream.write(rows.ids.astype(dtype).tobytes())
        shape[0] += len(rows.ids)
        lengths.append(rows.lengths)

    with path.with_suffix(".ids.npy").open("wb") as stream:
        yield append
        write_header()
    np.save(path.with_suffix(".offsets.npy"), np.concatenate(lengths).cumsum())
