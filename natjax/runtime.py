"""This host's devices: their mesh for decoding, their precision, and compiling for them."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np

from natjax import heap
from natjax.errors import UserError, unknown
from natjax.structs import round_up

PRECISIONS = ("float32", "bfloat16", "int8")


def _sharding(*axes: str) -> jax.NamedSharding:
    return jax.NamedSharding(jax.sharding.Mesh(jax.local_devices(), "rows"), jax.P(*axes))


def replicate(tree: Any) -> Any:
    return jax.device_put(tree, _sharding())


def shard_rows(tree: Any) -> Any:
    """Split each array's rows over the devices, adding blank rows where they do not divide."""

    if jax.local_device_count() == 1:
        return tree  # a compiled call moves it several times faster than `device_put` does

    def filled(array: np.ndarray) -> np.ndarray:
        missing = round_up(len(array), jax.local_device_count()) - len(array)
        return np.pad(array, [(0, missing)] + [(0, 0)] * (array.ndim - 1)) if missing else array

    return jax.device_put(jax.tree.map(filled, tree), _sharding("rows"))


def decoding_precision(asked: str | None = None) -> str:
    """bfloat16 on accelerators; on a CPU, int8 where it has instructions for it."""
    if asked is not None and asked not in PRECISIONS:
        raise unknown("precision", asked, PRECISIONS)
    if asked or jax.default_backend() != "cpu":
        return asked or "bfloat16"
    return "int8" if "avx512_vnni" in _cpu_info("flags") else "float32"


def training_precision() -> str:
    """bfloat16 wherever the hardware multiplies in it; emulated, it is slower than float32."""
    native = jax.default_backend() != "cpu" or "avx512_bf16" in _cpu_info("flags")
    return "bfloat16" if native else "float32"


def _cpu_info(field: str) -> str:
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    return next((line.split(":")[1].strip() for line in lines if line.startswith(field)), "")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def hardware() -> str:
    if jax.default_backend() != "cpu":
        return f"{jax.device_count()} x {jax.local_devices()[0].device_kind}"
    one = f"{_cpu_info('model name') or 'CPU'}, {cores()} core{'' if cores() == 1 else 's'}"
    return one if jax.process_count() == 1 else f"{jax.process_count()} hosts, each {one}"


def compiled(lowered: jax.stages.Lowered) -> jax.stages.Compiled:
    """Compile a program, and refuse it if this machine's memory cannot hold it."""
    program = lowered.compile()
    heap.trim()  # compiling one FlowSeq step frees 0.6 GB
    # An accelerator raises an error when it is full. On a CPU the system kills the process.
    if jax.default_backend() == "cpu" and (needs := program.memory_analysis()):
        each = needs.temp_size_in_bytes + needs.argument_size_in_bytes
        if each * jax.local_device_count() > _memory():
            raise MemoryError
    return program


def _memory() -> int:
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)


@contextmanager
def memory_advice(advice: str) -> Iterator[None]:
    """Turn running out of memory, on the host or on a device, into this message."""
    try:
        yield
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        if isinstance(error, MemoryError) or re.search(
            "RESOURCE_EXHAUSTED|ut of memory", str(error)
        ):
            raise UserError(advice) from None
        raise


def profiling(folder: str | Path | None) -> AbstractContextManager[Any]:
    return jax.profiler.trace(folder) if folder else nullcontext()


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "natjax"


def configure() -> None:
    """Keep compilations on the disk, and run CPU programs in the thread that calls them.

    A program keeps a compilation cache of its own, and its way of dispatch if it has used JAX.
    """
    # That saves waking two threads a call, and lets `heap.keep_freed` reach a step's memory.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
