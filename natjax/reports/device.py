"""`make device-report`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import typer

import natjax
from natjax.cli.common import emit
from natjax.console import say
from natjax.data.sources import open_corpus
from natjax.data.text import write_lines
from natjax.errors import require
from natjax.evaluation.bench import table

# Of the report's seconds, this share is for tests and training; the benchmarks have the rest.
_TRAINING_SHARE = 0.45
_DESCRIBE_DEVICE = (
    "import jax, json; from natjax.runtime import hardware; "
    "print(json.dumps({'backend': jax.default_backend(), 'hardware': hardware(), "
    "'jax': jax.__version__}))"
)


def device(
    data: str = "multi30k",
    pair: str = "de-en",
    size: str = "tiny",
    base_data: Annotated[
        str | None, typer.Option(help="News-like text for timing `base`; by default --data.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Default: in full, or 50 on a CPU.")] = None,
    seconds: Annotated[int, typer.Option(help="Whatever still runs by then is stopped.")] = 560,
    out: Path = Path("device-report.json"),
) -> None:
    """Run the device tests, two trainings and the benchmarks, and write one results file.

    Each is a process of its own, so this one never holds the accelerator, and a part that fails
    or overruns is recorded while the others go on.
    """
    began = time.monotonic()
    report: dict[str, Any] = {"natjax": natjax.__version__, "data": data, "size": size}
    # Processes can share a GPU only if none of them claims most of its memory.
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}

    def part(name: str, share: float, *arguments: object) -> str | None:
        """Record how a part ended, and return its output if it ended well."""
        say(f"Running {name}")
        started, command = time.monotonic(), [sys.executable, *map(str, arguments)]
        limit, output = max(began + share * seconds - started, 1), None
        try:
            done = subprocess.run(
                command, capture_output=True, text=True, timeout=limit, env=environment
            )
            output = None if done.returncode else done.stdout
            tail = (done.stdout + done.stderr).splitlines()
            ending = (
                {"status": "failed", "tail": tail[-15:]} if done.returncode else {"status": "ok"}
            )
        except subprocess.TimeoutExpired:
            ending = {"status": "out of time"}
        report[name] = ending | {"seconds": round(time.monotonic() - started)}
        return output

    def time_base() -> None:
        bench = [
            "bench",
            "--random-weights",
            "--size=base",
            "--set=data.vocabulary=32000",
            "--json",
        ]
        bench += [f"--data={base_data or data}", f"--pair={pair}", "--batch-size=1"]
        alone = "--experiments=transformer,fast,flowseq", "--sentences=64", "--bulk=1"
        for name, arguments in {
            "base_training": ["train-speed", "--size=base", "--vocabulary=32000", "--width=32"],
            "base_throughput": [*bench, "--experiments=fast", "--sentences=1", "--bulk=10000"],
            "base_latency": [*bench, *alone],
        }.items():
            if figures := part(name, 1, "-m", "natjax.reports", *arguments):
                report[name] |= json.loads(figures)

    corpus = open_corpus(data, pair)
    sources, references = next(iter(corpus.tests.values()), corpus.val)
    require(bool(sources), f"The report needs validation or test files in {data}.")
    machine = json.loads(part("device", 1, "-c", _DESCRIBE_DEVICE) or "{}")
    report["device"] |= machine
    steps = steps or (50 if machine.get("backend") == "cpu" else None)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def train(name: str, *settings: str) -> None:
            options = ["--data", data, "--pair", pair, "--size", size, "--runs", folder]
            options += ["--out", folder / name, *settings]
            options += ["--steps", steps] if steps else []
            if part(name, _TRAINING_SHARE, "-m", "natjax", "train", name, *options) is not None:
                report[name] |= json.loads((folder / name / "metrics.json").read_text())

        # A TPU belongs to one process at a time.
        with ThreadPoolExecutor(1 if machine.get("backend") == "tpu" else 3) as workers:
            jobs: list[Future[Any]] = [
                workers.submit(train, "transformer"),
                workers.submit(
                    part, "tests", _TRAINING_SHARE, "-m", "pytest", "-q", "-m", "device"
                ),
                workers.submit(train, "flowseq", "--set=teacher=none"),
            ]
        for job in jobs:
            job.result()

        write_lines(folder / "source", sources)
        write_lines(folder / "reference", references)
        models = [folder / name for name in ("transformer", "flowseq") if (folder / name).exists()]
        options = [f"--source={folder / 'source'}", f"--reference={folder / 'reference'}", "--json"]
        options += ["--search=greedy", "--search=beam"] * (folder / "transformer" in models)
        options += ["--search=argmax"] * (folder / "flowseq" in models)
        if timings := part("bench", 1, "-m", "natjax", "bench", *models, *options):
            report["bench"] |= json.loads(timings.replace(json.dumps(scratch + os.sep)[1:-1], ""))
            emit(table(report["bench"]))

    if machine.get("backend") != "cpu":
        time_base()

    out.write_text(json.dumps(report, indent=2) + "\n")
    parts = {name: entry["status"] for name, entry in report.items() if isinstance(entry, dict)}
    emit([*(f"{name}: {status}" for name, status in parts.items()), f"Wrote {out}"])
    raise typer.Exit(any(status != "ok" for status in parts.values()))
