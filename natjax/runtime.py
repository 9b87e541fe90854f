"""The devices: their mesh, their precision, and the cache of what was compiled for them."""

import ctypes
import os
import platform
from pathlib import Path
from typing import Any

import jax
import numpy as np

from natjax.errors import unknown
from natjax.structs import round_up

PRECISIONS = ("float32", "bfloat16")


def _sharding(*axes: str) -> jax.NamedSharding:
    return jax.NamedSharding(jax.sharding.Mesh(jax.local_devices(), "rows"), jax.P(*axes))


def replicate(tree: Any) -> Any:
    return jax.device_put(tree, _sharding())


def shard_rows(tree: Any) -> Any:
    """Split each array's rows over the devices, adding blank rows where they do not divide."""

    def filled(array: np.ndarray) -> np.ndarray:
        missing = round_up(len(array), jax.local_device_count()) - len(array)
        return np.pad(array, [(0, missing), (0, 0)]) if missing else array

    return jax.device_put(jax.tree.map(filled, tree), _sharding("rows"))


def decoding_precision(asked: str | None = None) -> str:
    """bfloat16 on accelerators. On a CPU it slows the autoregressive loop, so float32 there."""
    if asked is not None and asked not in PRECISIONS:
        raise unknown("precision", asked, PRECISIONS)
    return asked or ("float32" if jax.default_backend() == "cpu" else "bfloat16")


def training_precision() -> str:
    """bfloat16 wherever the hardware multiplies in it; emulated, it is slower than float32."""
    native = jax.default_backend() != "cpu" or "avx512_bf16" in _cpu_info("flags")
    return "bfloat16" if native else "float32"


def _cpu_info(field: str) -> str:
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    return next((line.split(":")[1].strip() for line in lines if line.startswith(field)), "")


def hardware() -> str:
    if jax.default_backend() != "cpu":
        return f"{jax.local_device_count()} x {jax.local_devices()[0].device_kind}"
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{_cpu_info('model name') or 'CPU'}, {cores} core{'' if cores == 1 else 's'}"


def trim_heap() -> None:
    """Hand back what a compilation freed. glibc keeps it otherwise: 0.6 GB for one FlowSeq step."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "natjax"


def keep_compilations() -> None:
    """Turn on JAX's persistent compilation cache, unless the program has set up its own."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
