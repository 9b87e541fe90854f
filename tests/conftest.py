import json
import os
import re
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import jax
import numpy as np
import pytest
from hypothesis import settings

from natjax import cli
from natjax.runtime import configure

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# On accelerators float32 products are otherwise rounded, which no tolerance here allows for.
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
jax.config.update("jax_default_matmul_precision", "highest")
# Most programs here run a few times, so compiling is nearly all of their cost.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
jax.config.update("jax_disable_most_optimizations", True)
# Unoptimised, the older emitters compile three times as fast. Later versions lack them.
USUAL = {"xla_cpu_use_fusion_emitters": True} if jax.__version_info__ < (0, 11) else {}
COMPILE = jax.stages.Lowered.compile
FLAGS = "--xla_cpu_parallel_codegen_split_count=1", *(f"--{flag}=false" for flag in USUAL)
os.environ["XLA_FLAGS"] = " ".join([*FLAGS, os.environ.get("XLA_FLAGS", "")])


@contextmanager
def optimised():
    before, lowered = jax.config.read("jax_disable_most_optimizations"), jax.stages.Lowered
    jax.config.update("jax_disable_most_optimizations", False)
    try:
        with patch.object(lowered, "compile", lambda self: COMPILE(self, USUAL or None)):
            yield
    finally:
        jax.config.update("jax_disable_most_optimizations", before)


@pytest.fixture(scope="session")
def scratch(tmp_path_factory):
    """A folder that the test processes share."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def own_caches(scratch):
    os.environ["XDG_CACHE_HOME"] = str(scratch / "cache")
    configure()


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def natjax_command(monkeypatch, capfd, tmp_path):
    """Run the command line in this process."""

    def run(*arguments, stdin=b""):
        (tmp_path / "stdin").write_bytes(stdin)
        with (tmp_path / "stdin").open() as stream, pytest.raises(SystemExit) as ending:
            monkeypatch.setattr(sys, "stdin", stream)
            monkeypatch.setattr(sys, "argv", ["natjax", *map(str, arguments)])
            cli.main()
        out, err = capfd.readouterr()
        code = ending.value.code
        return Result(1, out, err + code) if isinstance(code, str) else Result(code, out, err)

    return run


@pytest.fixture(scope="session")
def toy_bert(tmp_path_factory):
    """A folder with a small random BERT in Hugging Face's format, which knows the toy's words."""
    import safetensors.numpy

    from natjax.data import toy

    folder, rng = tmp_path_factory.mktemp("bert"), np.random.default_rng(0)
    words = sorted(set(re.findall(r"\w+|\S", " ".join(toy.corpus(("en", "de")).val.sources))))
    vocabulary = {word: i for i, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *words])}
    pieces = {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "vocab": vocabulary}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "model": {"type": "WordPiece", "max_input_chars_per_word": 100, **pieces},
    }
    config = {"model_type": "bert", "hidden_act": "gelu", "hidden_size": 24}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 32}
    tables = {"word": len(vocabulary), "position": 32, "token_type": 2}
    shapes = {f"embeddings.{name}_embeddings.weight": (rows, 24) for name, rows in tables.items()}
    for name in ("embeddings", "encoder.layer.0.output", "encoder.layer.0.attention.output"):
        shapes |= {f"{name}.LayerNorm.{kind}": 24 for kind in ("gamma", "beta")}
    attention = [f"attention.self.{name}" for name in ("query", "key", "value")]
    for name in (*attention, "attention.output.dense", "intermediate.dense", "output.dense"):
        shapes |= {f"encoder.layer.0.{name}.weight": (24, 24), f"encoder.layer.0.{name}.bias": 24}
    weights = {
        f"bert.{name}": ("gamma" in name) + 0.2 * rng.standard_normal(shape, np.float32)
        for name, shape in shapes.items()
    }
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture(scope="session")
def train_toy(scratch, toy_bert):
    """Train an experiment at toy size, once for all tests. Gives its run, folder and metrics.

    Students learn from the raw targets alone here, which is the harder task.
    """
    from natjax.pipeline.cache import Cache
    from natjax.pipeline.runner import Run

    done = {}

    def train(name):
        if name not in done:
            own = {"mbart": [], "bert_fused": [f"model.encoder.bert={toy_bert}"]}
            run = Run.resolve(name, settings=own.get(name, ["distill=false", "inherit=false"]))
            cache, out = Cache(scratch / "runs"), scratch / f"{os.getpid()}-{Path(name).stem}"
            with optimised():
                done[name] = Trained(run, cache, out, run.execute(cache, out))
        return done[name]

    return train


class Trained(NamedTuple):
    run: object
    cache: object
    folder: Path
    metrics: dict


@pytest.fixture
def as_users_compile():
    with optimised():
        yield


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield


@pytest.fixture(scope="session")
def shaken():
    """Add noise to every weight: zero-initialised layers hide most bugs."""

    def shake(params, scale=0.2):
        rng = np.random.default_rng(0)
        return jax.tree.map(lambda p: np.asarray(p) + scale * rng.normal(size=p.shape), params)

    return shake


@pytest.fixture(scope="session")
def corpora():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real corpora are not beside the checkout, in ../shared/data")
    return folder


@pytest.fixture
def micro(tmp_path):
    """The options that train a model of a few hundred weights on 60 toy pairs in `tmp_path`."""
    from natjax.data import toy
    from natjax.data.text import write_lines

    (folder := tmp_path / "corpus").mkdir()
    pairs = toy.corpus(("en", "de")).val
    for split, part in [("train", range(60)), ("val", range(60, 64))]:
        for language, lines in zip(("en", "de"), pairs.take(part), strict=True):
            write_lines(folder / f"{split}.{language}", lines)
    settings = "layers=1", "block.width=8", "block.feed_forward=8", "block.heads=2"
    options = ["--data", folder, "--pair", "en-de", "--size", "toy", "--runs", tmp_path / "runs"]
    return [*map(str, options), *(f"--set=size.{setting}" for setting in settings)]
