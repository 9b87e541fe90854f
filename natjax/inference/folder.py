"""The model folder: movable, free of pickles, and naming only known parts."""

import json
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from natjax import __version__, heads, latents, layers, models, search, spec
from natjax.data.tokenizer import Tokenizer
from natjax.errors import UserError, require
from natjax.inference.decoding import Trained
from natjax.search.base import Search

FORMAT = 1
_OURS = {"model.json", "weights.safetensors", "tokenizer.model", "metrics.json", "teacher"}


@dataclass(frozen=True)
class ModelFolder:
    trained: Trained
    tokenizer: Tokenizer
    pair: tuple[str, str]
    is_toy: bool
    searches: dict[str, Search]  # the first is the default
    teacher: "ModelFolder | None" = None

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        description = {
            "format": FORMAT,
            "natjax": __version__,
            "pair": self.pair,
            "toy": self.is_toy,
            "model": spec.to_json(self.trained.model),
            "default_search": next(iter(self.searches)),
            "searches": spec.to_json(self.searches),
        }
        weights = flatten_dict(self.trained.params, sep="/")
        arrays = {name: np.ascontiguousarray(array) for name, array in weights.items()}
        (folder / "weights.safetensors").write_bytes(safetensors.numpy.save(arrays))
        (folder / "tokenizer.model").write_bytes(self.tokenizer.model)
        (folder / "model.json").write_text(json.dumps(description, indent=2) + "\n")
        if self.teacher:
            self.teacher.write(folder / "teacher")

    @classmethod
    def read(cls, folder: Path) -> "ModelFolder":
        require(
            (folder / "model.json").is_file(),
            f"{folder} is not a model folder: it has no model.json. `natjax train` makes one.",
        )
        spec.register_parts(layers, heads, latents, models, search)
        try:
            description = json.loads((folder / "model.json").read_bytes())
            require(
                description["format"] == FORMAT,
                f"{folder} has format {description['format']}, and this natjax reads {FORMAT}. "
                "Upgrade natjax.",
            )
            weights = safetensors.numpy.load_file(folder / "weights.safetensors")
            searches = spec.from_json(description["searches"])
            default = description["default_search"]
            return cls(
                Trained(spec.from_json(description["model"]), unflatten_dict(weights, sep="/")),
                Tokenizer((folder / "tokenizer.model").read_bytes()),
                tuple(description["pair"]),
                description["toy"],
                {default: searches[default]} | searches,
                cls.read(folder / "teacher") if (folder / "teacher").exists() else None,
            )
        except UserError:
            raise
        except (
            OSError,
            ValueError,
            KeyError,
            TypeError,
            RuntimeError,
            safetensors.SafetensorError,
        ) as error:
            raise UserError(f"{folder} is damaged ({error!r}). Copy or train it again.") from None

    def publish(self, out: Path, metrics: object) -> None:
        """Put the folder at `out` whole, replacing an earlier model and keeping all else there."""
        check_destination(out)
        out = out.resolve()
        out.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=f".{out.name}.", dir=out.parent))
        new, old = scratch / "new", scratch / "old"
        self.write(new)
        (new / "metrics.json").write_text(json.dumps(metrics, indent=2) + "\n")
        out.mkdir(exist_ok=True)
        old.mkdir()
        # model.json leaves first and arrives last, so no mix of two models ever opens.
        for name in sorted(_OURS, key=lambda name: name != "model.json"):
            if (out / name).exists():
                (out / name).rename(old / name)
        for path in sorted(new.iterdir(), key=lambda path: path.name == "model.json"):
            path.rename(out / path.name)
        shutil.rmtree(scratch)


def check_destination(out: Path) -> None:
    """Refuse an `out` where publishing would replace something that natjax did not write."""
    require(out.is_dir() or not out.exists(), f"--out {out} is a file. Name a folder.")
    in_the_way = sorted(name for name in _OURS if (out / name).exists())
    description = out / "model.json"
    require(
        not in_the_way or (description.is_file() and b'"natjax"' in description.read_bytes()),
        f"--out {out} holds {', '.join(in_the_way)} but no natjax model. Name another folder.",
    )
