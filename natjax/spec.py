"""Trees of frozen dataclasses as JSON, as a hash, and under `path=value` overrides."""

import dataclasses
import hashlib
import importlib.util
import inspect
import json
import pkgutil
import sys
import types
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from natjax.errors import UserError, require, unknown

T = TypeVar("T")

_PARTS: dict[str, type] = {}


def part(cls: type[T]) -> type[T]:
    """Allow a dataclass or Linen module to be named in a model folder."""
    _PARTS[_name(cls)] = cls
    return cls


def register_parts(*packages: types.ModuleType) -> None:
    """Import every module of these packages, which is what makes their parts known."""
    for package in packages:
        for module in pkgutil.iter_modules(package.__path__):
            importlib.import_module(f"{package.__name__}.{module.name}")


def operational(default: Any) -> Any:
    """A field that says how work is done and not what comes of it. It is in no JSON and no hash."""
    return dataclasses.field(default=default, metadata={"operational": True})


def _is_custom(cls: type) -> bool:
    return not cls.__module__.startswith("natjax.")


def _name(cls: type) -> str:
    return f"custom.{cls.__name__}" if _is_custom(cls) else cls.__name__


def children(node: Any) -> dict[str, Any]:
    """A node's settings, without Linen's own fields and those that take no part in equality."""
    if isinstance(node, dict):
        return node
    if not dataclasses.is_dataclass(node):
        return {}
    fields = [f.name for f in dataclasses.fields(node) if f.compare]
    return {name: getattr(node, name) for name in fields if name not in ("parent", "name")}


def _replace(node: Any, changes: dict[str, Any]) -> Any:
    return node | changes if isinstance(node, dict) else dataclasses.replace(node, **changes)


def to_json(node: Any, label: Callable[[type], str] = _name) -> Any:
    if isinstance(node, tuple):
        return [to_json(item, label) for item in node]
    fields = {name: to_json(child, label) for name, child in children(node).items()}
    if dataclasses.is_dataclass(node):
        for field in dataclasses.fields(node):
            if field.metadata.get("operational"):
                del fields[field.name]
        return {"part": label(type(node)), **fields}
    return fields if isinstance(node, dict) else node


def from_json(value: Any) -> Any:
    """The inverse of `to_json`. It builds only classes marked with `part`."""
    if isinstance(value, list):
        return tuple(from_json(item) for item in value)
    if not isinstance(value, dict):
        return value
    fields = {name: from_json(child) for name, child in value.items() if name != "part"}
    if "part" not in value:
        return fields
    require(
        value["part"] in _PARTS,
        f"The model uses the part '{value['part']}', which is not one of natjax's. "
        "Name the file that defines it with --code FILE, or load(path, code=FILE).",
    )
    return _PARTS[value["part"]](**fields)


def fingerprint(node: Any) -> str:
    """A hash of every setting in the tree, and of the version of every class in it."""

    def label(cls: type) -> str:
        # Nobody raises a version for a user's own part, so its file stands in for one.
        code = Path(inspect.getfile(cls)).read_bytes() if _is_custom(cls) else ""
        return f"{_name(cls)} {getattr(cls, 'version', 0)} {code!r}"

    # A file's 4 and an override's 4.0 are the same setting.
    settings = json.loads(json.dumps(to_json(node, label)), parse_int=float)
    text = json.dumps(settings, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def rewrite(node: T, kind: type, **changes: Any) -> T:
    """Apply `changes` to every node of a kind in the tree."""
    if isinstance(node, kind):
        return _replace(node, changes)
    below = {name: rewrite(child, kind, **changes) for name, child in children(node).items()}
    changed = {name: child for name, child in below.items() if child is not children(node)[name]}
    return _replace(node, changed) if changed else node


def override(root: T, assignment: str) -> T:
    """Apply one `path.to.field=value`, checked against the field's declared type."""
    path, equals, text = assignment.partition("=")
    require(bool(equals), f"'{assignment}' is not a setting. Write it as path=value.")

    def descend(node: Any, above: list[str], name: str, *rest: str) -> Any:
        known = children(node)
        require(bool(known), f"Cannot set '{path}': '{'.'.join(above)}' has no settings in it.")
        if name not in known:
            raise unknown(
                "setting", ".".join([*above, name]), [".".join([*above, k]) for k in known]
            )
        if rest:
            return _replace(node, {name: descend(known[name], [*above, name], *rest)})
        if isinstance(node, dict):
            return _replace(node, {name: _parse(text, type(known[name]), path)})
        return _replace(node, {name: _parse(text, typing.get_type_hints(type(node))[name], path)})

    return descend(root, [], *path.strip().split("."))


def _parse(text: str, kind: Any, path: str) -> Any:
    text = text.strip()
    if typing.get_origin(kind) in (types.UnionType, typing.Union):
        if text.lower() in ("none", "null") and type(None) in typing.get_args(kind):
            return None
        kind = typing.get_args(kind)[0]
    if typing.get_origin(kind) is tuple:
        items = [item for item in text.strip("[]()").split(",") if item.strip()]
        return tuple(_parse(item, typing.get_args(kind)[0], path) for item in items)
    require(
        kind in (bool, int, float, str),
        f"'{path}' is a whole part. Set one of its fields, or swap it in an experiment file.",
    )
    try:
        return {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise UserError(f"'{path}' takes {wanted}, not '{text}'.") from None


def run_file(path: Path) -> types.ModuleType:
    """Import a Python file that the user named, which registers the parts it defines."""
    digest = hashlib.sha256(bytes(path.resolve())).hexdigest()[:12]
    found = importlib.util.spec_from_file_location(f"_natjax_file_{digest}", path)
    if not path.is_file() or found is None or found.loader is None:
        raise UserError(f"{path} is not a Python file.")
    module = sys.modules[found.name] = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    return module
