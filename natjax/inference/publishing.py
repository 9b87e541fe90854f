"""Putting a model where the user wants it: whole at every moment, beside all else that is there."""

import json
import shutil
from pathlib import Path

from natjax import files
from natjax.errors import require
from natjax.inference.folder import DESCRIPTION, INCOMING, TEACHER, TOKENIZER, WEIGHTS, ModelFolder

_METRICS = "metrics.json"
_MODEL_FILES = WEIGHTS, TOKENIZER, DESCRIPTION
_SCRATCH = ".natjax-partial"


def publish(model: ModelFolder, metrics: object, out: Path) -> None:
    """Write the model beside the old one, switch readers to it by a rename, and move it in."""
    check_destination(out, model.teacher is not None)
    scratch = out / _SCRATCH
    try:
        _move_in(out)  # what an interrupted attempt left
        model.write(scratch)
        (scratch / _METRICS).write_text(json.dumps(metrics, indent=2) + "\n")
        files.flush(scratch)
        scratch.rename(out / INCOMING)
        _move_in(out)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def check_destination(out: Path, has_teacher: bool) -> None:
    """Refuse an `out` where publishing would replace something that natjax did not write."""
    nearest = next(path for path in (out, *out.resolve().parents) if path.exists())
    require(nearest.is_dir(), f"--out {out} is a file, or inside one. Name a folder.")
    if (out / INCOMING).is_dir():
        return
    in_the_way = [] if _is_ours(out) else [out / name for name in (*_MODEL_FILES, _METRICS)]
    if (out / _METRICS).is_file() and b'"stage"' not in (out / _METRICS).read_bytes():
        in_the_way.append(out / _METRICS)
    is_empty = (out / TEACHER).is_dir() and not any((out / TEACHER).iterdir())
    if has_teacher and not (is_empty or _has_our_teacher(out)):
        in_the_way.append(out / TEACHER)
    for path in in_the_way:
        require(
            not (path.exists() or path.is_symlink()),
            f"--out {out} holds a {path.name} from no natjax model. Name another folder.",
        )


def _is_ours(folder: Path) -> bool:
    description = folder / DESCRIPTION
    return description.is_file() and b'"natjax":' in description.read_bytes()


def _has_our_teacher(out: Path) -> bool:
    """A whole model that the user keeps under that name has metrics, and our copy has none."""
    teacher = out / TEACHER
    is_copy = not (teacher.is_symlink() or (teacher / _METRICS).exists())
    return is_copy and _is_ours(out) and _is_ours(teacher)


def _move_in(out: Path) -> None:
    incoming, scratch = out / INCOMING, out / _SCRATCH
    shutil.rmtree(scratch, ignore_errors=True)
    if not incoming.is_dir():
        return
    if not (incoming / TEACHER).exists() and _has_our_teacher(out):
        for name in _MODEL_FILES:
            (out / TEACHER / name).unlink(missing_ok=True)
        if not any((out / TEACHER).iterdir()):
            (out / TEACHER).rmdir()
    scratch.mkdir()
    for path in sorted(path for path in incoming.rglob("*") if path.is_file()):
        place = out / path.relative_to(incoming)
        place.parent.mkdir(exist_ok=True)
        shutil.copyfile(path, scratch / path.name)
        files.flush(scratch)
        (scratch / path.name).replace(place)
    scratch.rmdir()
    incoming.rename(scratch)
    shutil.rmtree(scratch)
