import os
import sys
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import pytest
from hypothesis import settings

from natjax import cli
from natjax.runtime import keep_compilations

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# On accelerators float32 products are otherwise rounded, which no tolerance here allows for.
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
jax.config.update("jax_default_matmul_precision", "highest")


@pytest.fixture(scope="session")
def scratch(tmp_path_factory):
    """A folder that the test processes share."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def own_caches(scratch):
    os.environ["XDG_CACHE_HOME"] = str(scratch / "cache")
    keep_compilations()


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
def train_toy(scratch):
    """Train an experiment at toy size, once for all tests. Gives its run, folder and metrics.

    Students learn from the raw targets alone here, which is the harder task.
    """
    from natjax.pipeline.cache import Cache
    from natjax.pipeline.runner import Run

    done = {}

    def train(name):
        if name not in done:
            run = Run.resolve(name, settings=["distill=false", "inherit=false"])
            cache, out = Cache(scratch / "runs"), scratch / f"{os.getpid()}-{Path(name).stem}"
            done[name] = Trained(run, cache, out, run.execute(cache, out))
        return done[name]

    return train


class Trained(NamedTuple):
    run: object
    cache: object
    folder: Path
    metrics: dict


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
