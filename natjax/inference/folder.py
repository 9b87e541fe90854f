"""The model folder: movable, free of pickles, and naming only known parts."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from natjax import __version__, heads, latents, layers, models, search, spec
from natjax.data.shortlist import Shortlist
from natjax.data.stems import open_tokenizer
from natjax.data.tokenizer import Tokenizer
from natjax.errors import UserError, require
from natjax.layers.bert import Bert
from natjax.models.encoders import BertEncoder
from natjax.models.model import Model, Trained
from natjax.search.base import Search

FORMAT = 5
DESCRIPTION, WEIGHTS, TOKENIZER = "model.json", "weights.safetensors", "tokenizer.model"
TEACHER = "teacher"
# A whole new model waits in this subfolder while it replaces the old one's files.
INCOMING = ".natjax-incoming"
_DAMAGE = (
    OSError,
    ValueError,
    KeyError,
    TypeError,
    AttributeError,
    RuntimeError,
    safetensors.SafetensorError,
)


@dataclass(frozen=True)
class ModelFolder:
    trained: Trained
    tokenizer: Tokenizer
    pair: tuple[str, str]
    is_toy: bool
    searches: dict[str, Search]  # the first is the default
    teacher: "ModelFolder | None" = None
    shortlist: Shortlist | None = None
    bert: Bert | None = None
    sentences: int = 1  # a line with more is translated a sentence at a time

    @property
    def languages(self) -> tuple[str, ...]:
        """Those that the model has learned to write."""
        return getattr(self.trained.model.encoder, "languages", ()) or self.pair[1:]

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        listed = {"shortlist": self.shortlist._asdict()} if self.shortlist else {}
        bert = {"bert": self.bert.arrays} if self.bert else {}
        weights = flatten_dict(self.trained.params | listed | bert, sep="/")
        arrays = {name: np.ascontiguousarray(array) for name, array in weights.items()}
        contents = {WEIGHTS: safetensors.numpy.save(arrays), TOKENIZER: self.tokenizer.model}
        description = {
            "format": FORMAT,
            "natjax": __version__,
            "pair": self.pair,
            "toy": self.is_toy,
            "sentences": self.sentences,
            "tokenizer": self.tokenizer.settings,
            "crc32": {name: zlib.crc32(content) for name, content in contents.items()},
            "model": spec.to_json(self.trained.model),
            "default_search": next(iter(self.searches)),
            "searches": spec.to_json(self.searches),
        }
        contents[DESCRIPTION] = (json.dumps(description, indent=2) + "\n").encode()
        for name, content in contents.items():
            (folder / name).write_bytes(content)
        if self.teacher:
            self.teacher.write(folder / TEACHER)

    @classmethod
    def read(cls, folder: Path) -> "ModelFolder":
        current = folder / INCOMING if (folder / INCOMING).is_dir() else folder
        require(
            (current / DESCRIPTION).is_file(),
            f"{folder} is not a model folder: it has no {DESCRIPTION}. `natjax train` makes one.",
        )
        spec.register_parts(layers, heads, latents, models, search)
        try:
            return cls._read(current, folder, with_teacher=True)
        except UserError:
            raise
        except _DAMAGE as error:
            cause = " ".join(str(error).split())[:200]
            raise UserError(
                f"{folder} is damaged ({type(error).__name__}: {cause}). Copy or train it again."
            ) from None

    @classmethod
    def _read(cls, folder: Path, root: Path, with_teacher: bool) -> "ModelFolder":
        description = _upgraded(json.loads(_content(folder / DESCRIPTION, root)), root)
        contents = {name: _content(folder / name, root) for name in (WEIGHTS, TOKENIZER)}
        for name, checksum in description["crc32"].items():
            if zlib.crc32(contents[name]) != checksum:
                raise ValueError(f"{name} does not match its checksum")
        model, searches = (spec.from_json(description[key]) for key in ("model", "searches"))
        if not (isinstance(model, Model) and all(isinstance(s, Search) for s in searches.values())):
            raise ValueError(f"{DESCRIPTION} does not describe a model and its searches")
        params = unflatten_dict(safetensors.numpy.load(contents[WEIGHTS]), sep="/")
        shortlist = Shortlist(**params.pop("shortlist")) if "shortlist" in params else None
        bert = Bert(params.pop("bert")) if isinstance(model.encoder, BertEncoder) else None
        tokenizer = open_tokenizer(contents[TOKENIZER], description["tokenizer"])
        source, target = description["pair"]
        if not tokenizer.size == model.vocabulary == len(params["embedding"]):
            raise ValueError("the tokenizer is not this model's")

        teacher, default = None, description["default_search"]
        needs_teacher = any(search.needs_teacher for search in searches.values())
        if with_teacher and needs_teacher and (folder / TEACHER).exists():
            teacher = cls._read(folder / TEACHER, root, with_teacher=False)
        searches = {default: searches[default]} | searches
        return cls(
            Trained(model, params),
            tokenizer,
            (source, target),
            description["toy"],
            searches,
            teacher,
            shortlist,
            bert,
            int(description["sentences"]),
        )


def _content(path: Path, root: Path) -> bytes:
    require(
        path.resolve().is_relative_to(root.resolve()),
        f"{path} links to a file outside the model folder. Copy the folder with `cp -rL`.",
    )
    if not path.is_file():
        raise ValueError(f"{path.name} is missing")
    return path.read_bytes()


def _upgraded(description: dict[str, Any], root: Path) -> dict[str, Any]:
    require(
        description["format"] in range(1, FORMAT + 1),
        f"{root} has format {description['format']!r}, and this natjax reads up to {FORMAT}. "
        "Upgrade natjax.",
    )
    # Every field that a part has gained since format 1 has a default.
    added = [("crc32", 2, {}), ("tokenizer", 4, {}), ("sentences", 5, 1)]
    lacking = {key: value for key, since, value in added if description["format"] < since}
    return lacking | description
