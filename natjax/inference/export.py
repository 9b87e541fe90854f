"""A Transformer in CTranslate2's format."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from natjax import __version__
from natjax.data.shortlist import Shortlist
from natjax.data.text import write_lines
from natjax.errors import UserError, require
from natjax.heads.softmax import Softmax
from natjax.inference.decoding import MAX_PIECES
from natjax.inference.folder import TOKENIZER, ModelFolder
from natjax.layers.block import NORM_EPSILON, Block
from natjax.layers.embedding import sinusoids
from natjax.models.left_to_right import LeftToRight
from natjax.models.model import Encoder, Model
from natjax.structs import BOS, EOS, IMPOSSIBLE, Params

_CONFIG, _MAP = "config.json", "vmap.txt"
_FILES = _CONFIG, "model.bin", "shared_vocabulary.json", TOKENIZER, _MAP


def is_exportable(model: Model) -> bool:
    if (type(model.encoder), type(model.decoder)) != (Encoder, LeftToRight):
        return False
    blocks = {type(side.stack.block) for side in (model.encoder, model.decoder)}
    return blocks == {Block} and type(model.head) is Softmax


def to_ctranslate2(folder: ModelFolder, out: Path) -> None:
    """Weights stay in float32, which CTranslate2 lowers as it loads. Other files in `out` stay."""
    model, params = folder.trained
    parts = model.encoder, model.decoder, model.decoder.stack.block, model.head
    require(
        is_exportable(model),
        "CTranslate2 runs plain autoregressive Transformers, such as transformer and deep_shallow. "
        f"This model has {', '.join(type(part).__name__ for part in parts)}.",
    )
    require(out.is_dir() or not out.exists(), f"--out {out} is a file. Name a folder.")
    taken = [name for name in _FILES if (out / name).exists()]
    require(
        not taken or (_CONFIG in taken and b'"natjax"' in (out / _CONFIG).read_bytes()),
        f"--out {out} holds {', '.join(taken)} from no natjax export. Name another folder.",
    )
    spec = _spec(model, params, folder.tokenizer.names)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".natjax-") as scratch:
        spec.save(scratch)
        Path(scratch, TOKENIZER).write_bytes(folder.tokenizer.model)
        if folder.shortlist:
            write_lines(
                Path(scratch, _MAP), _vocabulary_map(folder.shortlist, folder.tokenizer.names)
            )
        for name in _FILES:
            if Path(scratch, name).exists():
                Path(scratch, name).replace(out / name)
            else:
                (out / name).unlink(missing_ok=True)


def _vocabulary_map(shortlist: Shortlist, pieces: list[str]) -> Iterator[str]:
    """A source piece, a tab and its candidates. Those of the empty piece are always taken."""
    rows = shortlist.frequent_F, *shortlist.lexical_VxC
    for source, row in zip(["", *pieces], rows, strict=True):
        if candidates := [pieces[i] for i in row if i >= EOS]:
            yield f"{source}\t{' '.join(candidates)}"


def _spec(model: Model, params: Params, pieces: list[str]) -> Any:
    try:
        from ctranslate2 import specs
    except ImportError:
        raise UserError("This needs CTranslate2: pip install ctranslate2.") from None

    sides = {"encoder": specs.TransformerEncoderSpec, "decoder": specs.TransformerDecoderSpec}
    table_VxD, built = np.asarray(params["embedding"]), {}
    for name, kind in sides.items():
        stack, weights = getattr(model, name).stack, params[name]["stack"]
        side = built[name] = kind(stack.layers, stack.block.heads, rms_norm=True)
        (side.embeddings[0] if name == "encoder" else side.embeddings).weight = table_VxD
        side.position_encodings.encodings = np.asarray(sinusoids(MAX_PIECES, stack.block.width))
        side.layer_norm.gamma = np.asarray(weights["norm"])
        for index, layer in enumerate(side.layer):
            _fill(layer, {key: np.asarray(w[index]).T for key, w in weights["blocks"].items()})
    built["decoder"].projection.weight = table_VxD
    # Our searches never write PAD, UNK or BOS.
    built["decoder"].projection.bias = np.float32(IMPOSSIBLE) * (np.arange(len(pieces)) <= BOS)

    spec = specs.TransformerSpec(**built)
    spec.config.add_source_eos, spec.config.layer_norm_epsilon = True, NORM_EPSILON
    spec.config.add_attribute("natjax", __version__)
    spec.register_source_vocabulary(pieces)
    spec.register_target_vocabulary(pieces)
    spec.validate()
    spec.optimize()  # stores the shared table once
    return spec


def _fill(layer: Any, w: Params) -> None:
    layer.ffn.layer_norm.gamma = w["ffn_norm"]
    layer.ffn.linear_0.weight, layer.ffn.linear_1.weight = w["ffn_in"], w["ffn_out"]
    attentions: list[Any] = [("self", layer.self_attention, ("qkv", "out"))]
    if "cross_q" in w:
        attentions.append(("cross", layer.attention, ("q", "kv", "out")))
    for prefix, attention, names in attentions:
        attention.layer_norm.gamma = w[f"{prefix}_norm"]
        for linear, name in zip(attention.linear, names, strict=True):
            linear.weight = w[f"{prefix}_{name}"]
