"""Points `natjax.experiments` at a checkout's top-level folder; a wheel holds the folder itself."""

from pathlib import Path

__path__ = [str(Path(__file__).parents[1] / "experiments")]
