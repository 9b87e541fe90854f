"""Training metrics, as JSON lines and as TensorBoard events."""

import json
import shutil
from pathlib import Path

from tensorboard.summary import Writer


class Log:
    def __init__(self, folder: Path, step: int) -> None:
        """Open the log at `step`, forgetting what an interrupted run wrote beyond it."""
        self._path = folder / "metrics.jsonl"
        # The last item is empty, or a line that was cut short.
        lines = self._path.read_text().split("\n")[:-1] if self._path.exists() else []
        kept = [record for record in map(json.loads, lines) if record["step"] <= step]
        self._path.write_text("")
        shutil.rmtree(folder / "tensorboard", ignore_errors=True)
        self._events = Writer(str(folder / "tensorboard"))
        for record in kept:
            self.write(**record)

    def write(self, step: int, **values: float) -> None:
        with self._path.open("a") as stream:
            stream.write(json.dumps({"step": step, **values}) + "\n")
        for name, value in values.items():
            self._events.add_scalar(name, value, step)
        self._events.flush()

    def close(self) -> None:
        self._events.close()
