"""Orbax checkpoints: the state of training, and the best weights so far."""

import dataclasses
import logging
from pathlib import Path

import orbax.checkpoint as ocp

from natjax.structs import Params
from natjax.training.step import State


@dataclasses.dataclass
class Standing:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    target_tokens: int = 0
    best_step: int = 0
    val_bleu: float = -1.0


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        # Orbax reports routine matters as warnings.
        logging.getLogger("absl").setLevel(logging.ERROR)
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2, cleanup_tmp_directories=True, enable_async_checkpointing=False
        )
        self._manager = ocp.CheckpointManager(folder.resolve(), options=options)

    def standing(self) -> Standing:
        step = self._manager.latest_step()
        if step is None:
            return Standing()
        wanted = ocp.args.Composite(standing=ocp.args.JsonRestore())
        return Standing(**self._manager.restore(step, args=wanted)["standing"])

    def restore(self, like: State) -> tuple[State, Params]:
        """The latest state and best weights, laid out over the devices as `like` is."""
        wanted = ocp.args.Composite(arrays=ocp.args.StandardRestore([like, like.params]))
        state, best = self._manager.restore(self._manager.latest_step(), args=wanted)["arrays"]
        return state, best

    def save(self, state: State, best: Params, standing: Standing) -> None:
        items = ocp.args.Composite(
            arrays=ocp.args.StandardSave([state, best]),
            standing=ocp.args.JsonSave(dataclasses.asdict(standing)),
        )
        self._manager.save(standing.step, args=items)

    def close(self) -> None:
        self._manager.close()
