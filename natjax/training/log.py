"""Training metrics, as JSON lines and as TensorBoard events. Only the first host writes them."""

import json
import shutil
from pathlib import Path

from tensorboard.summary import Writer

from natjax import hosts
from natjax.data.text import write_lines


class Log:
    def __init__(self, folder: Path, step: int) -> None:
        """Open the log at `step`, forgetting what an interrupted run wrote beyond it."""
        self._path, self._events = folder / "metrics.jsonl", None
        if not hosts.is_first():
            return
        lines = self._path.read_text().splitlines() if self._path.exists() else []
        # A crash can cut a line short.
        whole = [json.loads(line) for line in lines if line.startswith("{") and line.endswith("}")]
        kept = [record for record in whole if record["step"] <= step]
        write_lines(self._path, map(json.dumps, kept))
        shutil.rmtree(folder / "tensorboard", ignore_errors=True)
        self._events = Writer(str(folder / "tensorboard"))
        for record in kept:
            self._add_events(**record)

    def write(self, step: int, **values: float) -> None:
        if self._events:
            with self._path.open("a") as stream:
                stream.write(json.dumps({"step": step, **values}) + "\n")
            self._add_events(step, **values)
            self._events.flush()

    def close(self) -> None:
        if self._events:
            self._events.close()

    def _add_events(self, step: int, **values: float) -> None:
        assert self._events
        for name, value in values.items():
            self._events.add_scalar(name, value, step)
