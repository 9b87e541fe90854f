"""Finding experiments and sweeps, shipped or the user's own."""

import importlib
import pkgutil
from pathlib import Path
from types import ModuleType

from natjax import spec
from natjax.errors import require, unknown
from natjax.pipeline.sizes import SIZES

_PACKAGES = {"experiment": "natjax.experiments", "sweep": "natjax.experiments.sweeps"}


def shipped(kind: str = "experiment") -> list[str]:
    modules = pkgutil.iter_modules(importlib.import_module(_PACKAGES[kind]).__path__)
    return [module.name for module in modules if not module.ispkg]


def find(kind: str, name: str) -> ModuleType:
    """A shipped experiment or sweep by its name, or the user's own by its path."""
    if name in shipped(kind):
        return importlib.import_module(f"{_PACKAGES[kind]}.{name}")
    if not name.endswith(".py"):
        raise unknown(kind, name, [*shipped(kind), "the path of a .py file"])
    module = spec.run_file(Path(name))
    require(hasattr(module, kind), f"{name} must define {kind}(data, size).")
    return module


def listing() -> list[str]:
    """What `natjax list` prints."""
    lines = []
    for kind in _PACKAGES:
        lines.append(f"{kind.capitalize()}s")
        for name in shipped(kind):
            lines.append(f"  {name:<12} {(find(kind, name).__doc__ or '').splitlines()[0]}")
    lines.append("Sizes")
    for name, size in SIZES.items():
        lines.append(
            f"  {name:<12} width {size.block.width}, feed-forward {size.block.feed_forward}, "
            f"{size.layers}+{size.layers} layers, up to {size.vocabulary} pieces"
        )
    return lines
