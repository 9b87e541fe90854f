"""A frozen BERT (Devlin et al. 2019, arXiv:1810.04805), read from Hugging Face's files."""

import functools
import importlib.util
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy

from natjax.data.corpus import file_digest, text_digest
from natjax.data.rows import Rows
from natjax.errors import Unavailable, UserError, require
from natjax.layers.block import Block, KeysValues
from natjax.layers.products import against_rows
from natjax.structs import PAD, Params, Source

_FILES = "config.json", "tokenizer.json", "model.safetensors"
_LAYER = "encoder.layer."


def check_installed() -> None:
    if not all(map(importlib.util.find_spec, ("tokenizers", "huggingface_hub"))):
        raise Unavailable('BERT needs two more packages. Run `pip install ".[bert]"`.')


def folder_digest(name: str) -> str | None:
    """Of a folder's BERT. One on the hub goes by its name."""
    return text_digest([*map(file_digest, _paths(name))]) if _is_folder(name) else None


def _is_folder(name: str) -> bool:
    return Path(name).expanduser().is_dir()


def _paths(name: str) -> list[Path]:
    if _is_folder(name):
        paths = [Path(name).expanduser() / file for file in _FILES]
        require(all(map(Path.is_file, paths)), f"The BERT in {name} needs {', '.join(_FILES)}.")
        return paths
    from huggingface_hub import hf_hub_download

    try:
        return [Path(hf_hub_download(name, file)) for file in _FILES]
    except Exception as error:  # its HTTP client's errors share no base with its own
        raise UserError(
            f"'{name}' is no folder, and Hugging Face did not give its {', '.join(_FILES)}: "
            f"{str(error).splitlines()[0]}"
        ) from None


class Bert:
    """`arrays` has the weights under Hugging Face's names, and its two JSON files as bytes."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self.arrays, self._config = arrays, json.loads(arrays["config"].tobytes())
        self.width: int = self._config["hidden_size"]

    @classmethod
    def load(cls, name: str) -> "Bert":
        """From a folder, or by its name on the hub."""
        config, tokenizer, weights = _paths(name)
        try:
            found = json.loads(config.read_bytes())
            kind = [found.get(key) for key in ("model_type", "hidden_act")]
            kind.append(found.get("position_embedding_type", "absolute"))
            require(
                kind == ["bert", "gelu", "absolute"],
                f"{name} is not a plain BERT: its type, activation and positions are {kind}.",
            )
            arrays = {
                _modern(key): array.astype(np.float32, copy=False)
                for key, array in safetensors.numpy.load_file(weights).items()
                if _modern(key).startswith(("embeddings.", _LAYER))
            }
        except (json.JSONDecodeError, safetensors.SafetensorError) as error:
            raise UserError(f"The BERT {name} is damaged: {error}") from None
        files = {"config": config, "tokenizer": tokenizer}
        return cls(arrays | {key: np.fromfile(path, np.uint8) for key, path in files.items()})

    def encode(self, lines: Sequence[str]) -> Rows:
        """BERT's own tokens, as many as it has positions for."""
        most = self._config["max_position_embeddings"]
        rows = (self._tokenizer.encode(line).ids for line in lines)
        return Rows.of([[*row[:-1][: most - 1], row[-1]] for row in map(list, rows)])

    @functools.cached_property
    def _tokenizer(self) -> Any:
        check_installed()
        from tokenizers import Tokenizer

        # A file may ask for padding to a fixed length, or for truncation.
        settings = json.loads(self.arrays["tokenizer"].tobytes())
        return Tokenizer.from_str(
            json.dumps(settings | {"padding": None, "truncation": None})
        ).compile()

    def params(self, precision: str) -> Params:
        def under(prefix: str) -> Params:
            names = (name for name in self.arrays if name.startswith(prefix))
            return {name.removeprefix(prefix): self.arrays[name] for name in names}

        layers = [under(f"{_LAYER}{i}.") for i in range(self._config["num_hidden_layers"])]
        lowered = jax.tree.map(lambda w: w.astype(precision) if w.ndim == 2 else w, layers)
        return under("embeddings.") | {"layers": lowered}

    def read(self, params: Params, ids_BxS: jax.Array) -> Source:
        """The last layer's states."""
        block = Block(self.width, 1, self._config["num_attention_heads"])
        visible_Bx1xS = (ids_BxS != PAD)[:, None]

        def norm(w: Params, name: str, x: jax.Array) -> jax.Array:
            x = jax.nn.standardize(x, variance=x.var(-1, keepdims=True), epsilon=epsilon)
            return x * w[f"{name}.weight"] + w[f"{name}.bias"]

        @jax.jit
        def layer(w: Params, x: jax.Array) -> jax.Array:
            def linear(name: str, x: jax.Array) -> jax.Array:
                return against_rows(x, w[f"{name}.weight"]) + w[f"{name}.bias"]

            q, k, v = (linear(f"attention.self.{name}", x) for name in ("query", "key", "value"))
            mixed = block.attend(q, KeysValues(block.by_head(k), block.by_head(v)), visible_Bx1xS)
            x = norm(w, "attention.output.LayerNorm", x + linear("attention.output.dense", mixed))
            hidden = jax.nn.gelu(linear("intermediate.dense", x), approximate=False)
            return norm(w, "output.LayerNorm", x + linear("output.dense", hidden))

        epsilon = self._config.get("layer_norm_eps", 1e-12)
        x = params["word_embeddings.weight"][ids_BxS] + params["token_type_embeddings.weight"][0]
        x += params["position_embeddings.weight"][jax.numpy.arange(ids_BxS.shape[1])]
        x = norm(params, "LayerNorm", x)
        for w in params["layers"]:
            x = layer(w, x)
        return Source(ids_BxS, x)


def _modern(name: str) -> str:
    """Older files name a norm's weights as TensorFlow did."""
    return name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias")
