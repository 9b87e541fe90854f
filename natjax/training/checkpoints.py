"""Orbax checkpoints: the state of training, and the best weights so far.

They hold whole arrays and only the first host touches them, so a run resumes on any devices.
"""

import dataclasses
import json
import logging
import shutil
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from natjax import files, hosts, sharding
from natjax.console import say
from natjax.data.corpus import file_digest
from natjax.errors import UserError, require

_KEPT = 2


@dataclasses.dataclass
class Standing:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    target_tokens: int = 0
    skipped_steps: int = 0
    too_long: int = 0  # times that a pair was left out, having more tokens than its lattice holds
    best_step: int = 0
    val_bleu: float = -1.0
    validations: int = 0
    since_best: int = 0  # validations


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        # Orbax reports routine matters as warnings, and logs errors that it also raises.
        logging.getLogger("absl").setLevel(logging.CRITICAL)
        self._folder = folder.resolve()
        self._arrays: list[np.ndarray] = []

    def latest(self) -> Standing:
        """Read the newest checkpoint that is intact, and keep its arrays for `restore`."""
        return Standing(**hosts.on_first(self._read_latest))

    def restore(self, like: Any) -> Any:
        """The arrays of `latest` on the host, in the structure of `like`."""
        leaves, structure = jax.tree.flatten(like)
        arrays, self._arrays = self._arrays or [np.zeros(a.shape, a.dtype) for a in leaves], []
        require(
            [array.shape for array in arrays] == [leaf.shape for leaf in leaves],
            f"The checkpoints in {self._folder} are from other code. Finish the run with that, "
            "or delete the folder to train anew.",
        )
        return sharding.from_first(jax.tree.unflatten(structure, arrays))

    def save(self, tree: Any, standing: Standing) -> None:
        hosts.on_first(lambda: self._write(jax.tree.leaves(tree), standing))

    def _steps(self) -> list[Path]:
        steps = [path for path in self._folder.iterdir() if path.name.isdigit()]
        return sorted(steps, key=lambda path: -int(path.name))

    def _read_latest(self) -> dict[str, Any]:
        self._folder.mkdir(exist_ok=True)
        for path in self._steps():
            # Read plainly first, so that a failing disk or mount is not taken for damage.
            for file in filter(Path.is_file, path.rglob("*")):
                file_digest(file)
            try:
                saved = _checkpointer().restore(path)
                if _checksum(saved["arrays"]) == saved["checksum"]:
                    record, *self._arrays = saved["arrays"]
                    return json.loads(record.tobytes())
            except MemoryError:
                raise
            except Exception:  # damage can surface as nearly any error
                pass
            say(f"  the checkpoint of step {path.name} is damaged, and is set aside")
            shutil.rmtree(aside := path.with_suffix(".damaged"), ignore_errors=True)
            path.rename(aside)
        return {}

    def _write(self, arrays: list[np.ndarray], standing: Standing) -> None:
        record = np.frombuffer(json.dumps(dataclasses.asdict(standing)).encode(), np.uint8)
        arrays, partial = [record, *arrays], self._folder / "partial"
        # The older of two makes room first, and the newer outlives any failure here.
        for old in self._steps()[_KEPT - 1 :]:
            shutil.rmtree(old)
        try:
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            _checkpointer().save(
                partial / "step", {"arrays": arrays, "checksum": _checksum(arrays)}
            )
            files.flush(partial)
            (partial / "step").rename(self._folder / str(standing.step))
        except (OSError, ValueError) as error:
            cause = str(error).partition(" [")[0].splitlines()[0][-200:]
            raise UserError(
                f"Cannot save a checkpoint in {self._folder}: {cause}. The last one is intact; "
                "make room on the disk and run the same command."
            ) from None
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def _checkpointer() -> ocp.Checkpointer:
    alone = ocp.options.MultiprocessingOptions(active_processes={hosts.index()})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _checksum(arrays: list[np.ndarray]) -> int:
    checksum = 0
    for array in arrays:
        checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return checksum
