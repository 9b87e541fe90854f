"""The least time that a system's matrix products could take on this machine."""

import functools
import timeit
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from natjax.inference.folder import ModelFolder
from natjax.models.left_to_right import LeftToRight
from natjax.structs import Params


class Work(NamedTuple):
    """For each sentence, with no padding and with attention left out."""

    operations_N: np.ndarray
    weights_read_N: np.ndarray
    weights: int


def work(
    folder: ModelFolder, source_N: np.ndarray, output_N: np.ndarray, rows: int, shortlisted: bool
) -> Work:
    """That of a left-to-right search of so many `rows`, or of one pass."""
    model, params = folder.trained
    (encoder, _), (decoder, memory) = (_matrices(params[side]) for side in ("encoder", "decoder"))
    columns_N = np.full(len(source_N), model.vocabulary)
    if shortlisted and (listed := folder.shortlist):
        columns_N = len(listed.frequent_F) + listed.lexical_VxC.shape[1] * source_N
    each_slot_N = decoder + columns_N * model.encoder.stack.block.width
    steps_N = output_N if isinstance(model.decoder, LeftToRight) else 1
    slots_N = model.decoder.upsampling * source_N if model.decoder.upsampling > 1 else output_N
    return Work(
        2 * ((encoder + memory) * source_N + rows * slots_N * each_slot_N),
        encoder + memory + steps_N * each_slot_N,
        int(np.median(each_slot_N)) + (0 if isinstance(model.decoder, LeftToRight) else encoder),
    )


def floor(needed: Work, precision: str) -> dict[str, float]:
    """Alone, a sentence waits for its operations or its weights; in a batch, for the former."""
    size = jnp.dtype(precision).itemsize
    computing_N = needed.operations_N / matrix_rate(precision)
    reading_N = (
        size * needed.weights_read_N / read_rate(2 ** (size * needed.weights).bit_length() // 2)
    )
    return {
        "gigaoperations": needed.operations_N.mean() / 1e9,
        "megabytes": size * needed.weights_read_N.mean() / 1e6,
        "latency_ms": 1000 * float(np.median(np.maximum(computing_N, reading_N))),
        "sentences_per_second": 1 / computing_N.mean(),
    }


@functools.cache
def matrix_rate(precision: str) -> float:
    """Operations a second in one large product."""
    side = 2048 if jax.default_backend() == "cpu" else 8192
    # Not constant, since an accelerator draws less power on those and so runs faster.
    a = jnp.asarray(np.random.default_rng(0).integers(-9, 9, (side, side), np.int8), precision)
    result = jnp.int32 if precision == "int8" else jnp.float32
    product = jax.jit(lambda a, b: jnp.dot(a, b, preferred_element_type=result))
    return 2 * side**3 / _quickest(product, a, a)


@functools.cache
def read_rate(size: int) -> float:
    """Bytes a second in reading so many again and again, from whichever cache holds them."""
    # Several times in one call, which is then long enough to time.
    array, calls = jnp.ones((max(size // 4096, 1), 1024)), 8
    read = jax.jit(lambda *copies: [copy.sum(-1) for copy in copies])
    return calls * array.nbytes / _quickest(read, *[array] * calls)


def _quickest(function: Callable[..., Any], *arrays: jax.Array) -> float:
    return min(timeit.repeat(lambda: jax.block_until_ready(function(*arrays)), number=1, repeat=8))


def _matrices(params: Params) -> tuple[int, int]:
    """The count of a stack's weights that each slot meets, and of those that read the source."""
    sizes = {name: w.size for name, w in params["stack"]["blocks"].items() if w.ndim == 3}
    memory = sizes.pop("cross_kv", 0)
    return sum(sizes.values()), memory
