"""Non-autoregressive machine translation in JAX and Flax."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from natjax.errors import UserError

if TYPE_CHECKING:
    from natjax.inference.translator import Translator

__version__ = "0.6.1"
__all__ = ["UserError", "load"]

# Orbax brings google-auth, which otherwise probes for a cloud metadata server.
os.environ.setdefault("NO_GCE_CHECK", "true")


def load(
    path: str | Path, *, code: str | Path | None = None, precision: str | None = None
) -> "Translator":
    """Open a model folder. `code` names the file that defines a model's custom parts."""
    from natjax.inference.translator import Translator

    return Translator.load(path, code=code, precision=precision)
