"""The command line: arguments in, results out. Commands import JAX late, so `--help` is quick."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import natjax
from natjax.data.text import decode_lines, read_lines, read_parallel, write_lines
from natjax.errors import UserError, require

if TYPE_CHECKING:
    from natjax.inference.translator import Translator
    from natjax.search.base import Search

app = typer.Typer(
    help="Non-autoregressive machine translation in JAX.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model folder.")]
SourceFile = Annotated[Path, Option(help="Source text, a sentence a line.")]
SearchName = Annotated[
    str | None, Option(help="One of the model's searches; by default its first.")
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="PATH=VALUE", help="Override a setting; repeatable.")
]
Precision = Annotated[str | None, Option(help="float32 or bfloat16; by default the device's best.")]
Code = Annotated[Path | None, Option(help="The Python file that defines the model's own parts.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Data = Annotated[str, Option(help="toy, multi30k, or a folder of parallel files.")]
Runs = Annotated[Path, Option(help="The stage cache.")]


@app.command("list")
def list_() -> None:
    """List the experiments and the sizes."""
    from natjax.pipeline.summary import catalogue

    emit(catalogue())


@app.command()
def train(
    experiment: Annotated[str, Argument(metavar="EXP", help="A shipped name, or a Python file.")],
    data: Data = "toy",
    pair: Annotated[str | None, Option(help="Source and target language, like de-en.")] = None,
    size: Annotated[
        str | None, Option(help="By default toy for the toy corpus, else tiny.")
    ] = None,
    epochs: Annotated[float | None, Option(help="The length of every training stage.")] = None,
    steps: Annotated[int | None, Option(help="The same, in updates.")] = None,
    seed: Annotated[int | None, Option(help="Seeds weights, batches and dropout.")] = None,
    settings: Settings = None,
    runs: Runs = Path("runs"),
    out: Annotated[Path | None, Option(help="The model folder; by default under --runs.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the stages and stop.")] = False,
) -> None:
    """Train an experiment and score it. Run the same command again to resume."""
    from natjax.pipeline.cache import Cache
    from natjax.pipeline.runner import Run
    from natjax.pipeline.summary import summary

    run = Run.resolve(experiment, data, pair, size, epochs, steps, seed, settings or ())
    cache, out = Cache(runs), out or runs / run.folder_name
    emit(run.outline(cache) if dry_run else summary(run, cache, run.execute(cache, out), out))


@app.command()
def translate(
    model: ModelPath,
    input_: Annotated[Path | None, Option("--input", "-i", help="Default: standard input.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Default: standard output.")
    ] = None,
    search: SearchName = None,
    settings: Settings = None,
    precision: Precision = None,
    code: Code = None,
    as_json: AsJson = False,
) -> None:
    """Translate text, one line out for each line in."""
    writable = output is None or (output.parent.is_dir() and not output.is_dir())
    require(writable, f"Cannot write {output}. Name a file in a folder that exists.")
    translator = natjax.load(model, code=code, precision=precision)
    chosen = translator.search(search, settings or ())
    sources = read_lines(input_) if input_ else list(decode_lines(sys.stdin.buffer, "The input"))
    lines = _translate(translator, sources, chosen)
    if as_json:
        records = [{"source": s, "translation": t} for s, t in zip(sources, lines, strict=True)]
        lines = [json.dumps(record) for record in records]
    if output:
        write_lines(output, lines)
    else:
        emit(lines)


@app.command()
def score(
    model: ModelPath,
    source: SourceFile,
    target: Annotated[Path, Option(help="The translations to score.")],
    precision: Precision = None,
    code: Code = None,
) -> None:
    """Print log p(target | source) for each pair of lines."""
    pairs = read_parallel(source, target)
    scores = natjax.load(model, code=code, precision=precision).score(*pairs)
    emit([f"{value:.4f}" for value in scores])


@app.command()
def evaluate(
    model: ModelPath,
    source: SourceFile,
    reference: Annotated[Path, Option(help="The right translations.")],
    search: SearchName = None,
    settings: Settings = None,
    precision: Precision = None,
    code: Code = None,
    as_json: AsJson = False,
) -> None:
    """Translate a file and print sacreBLEU and chrF."""
    from natjax.evaluation.metrics import describe, quality

    sources, references = read_parallel(source, reference)
    require(bool(sources), f"{source} is empty.")
    translator = natjax.load(model, code=code, precision=precision)
    translations = _translate(translator, sources, translator.search(search, settings or ()))
    folder = translator.folder
    figures = quality(sources, translations, references, folder.pair, folder.is_toy)
    emit([json.dumps(figures)] if as_json else [describe(figures), figures["signature"]])


@app.command()
def bench(
    models: Annotated[list[Path], Argument(metavar="MODEL...", help="Model folders.")],
    source: SourceFile,
    reference: Annotated[Path | None, Option(help="Also score the timed outputs.")] = None,
    search: Annotated[list[str] | None, Option(help="Time only these; repeatable.")] = None,
    sentences: Annotated[int, Option(min=1, help="Time this many lines, evenly spread.")] = 256,
    repeats: Annotated[int, Option(min=1, help="Interleaved rounds.")] = 3,
    precision: Precision = None,
    code: Code = None,
    as_json: AsJson = False,
) -> None:
    """Time models side by side, text to text: latency, throughput and compile time."""
    from natjax.evaluation.bench import benchmark, table

    sources, references = (
        read_parallel(source, reference) if reference else (read_lines(source), None)
    )
    translators = {str(path): natjax.load(path, code=code, precision=precision) for path in models}
    report = benchmark(translators, sources, references, search or (), sentences, repeats)
    emit([json.dumps(report)] if as_json else table(report))


def _translate(translator: "Translator", sources: list[str], search: "Search") -> list[str]:
    from natjax.console import progress

    with progress("translating", len(sources)) as report:
        return translator.translate(sources, search, report=report)


def emit(lines: list[str]) -> None:
    """UTF-8 whatever the locale, as files are read."""
    sys.stdout.buffer.writelines(f"{line}\n".encode(errors="surrogateescape") for line in lines)
    sys.stdout.buffer.flush()


def main(program: typer.Typer = app) -> None:
    try:
        program(prog_name="natjax")
    except (UserError, OSError) as error:
        sys.exit(f"natjax: {error}")
