"""The commands that use models."""

import itertools
import json
import signal
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import natjax
from natjax.cli.common import BatchSizes, Code, Profile, Settings, emit
from natjax.data.text import decode_blocks, read_blocks, read_parallel, write_lines
from natjax.errors import require, unknown

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model folder.")]
SourceFile = Annotated[Path, Option(help="Source text, a sentence a line.")]
SearchName = Annotated[
    str | None, Option(help="One of the model's searches; by default its first.")
]
BatchSize = Annotated[int | None, Option(min=1, help="The most sentences to decode at once.")]
Precision = Annotated[str | None, Option(help="float32, bfloat16 or int8; by default the fastest.")]
To = Annotated[
    str | None, Option(metavar="LANG", help="The language to write, if the model has several.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def translate(
    model: ModelPath,
    input_: Annotated[Path | None, Option("--input", "-i", help="Default: standard input.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Default: standard output.")
    ] = None,
    search: SearchName = None,
    settings: Settings = None,
    batch_size: BatchSize = None,
    precision: Precision = None,
    code: Code = None,
    explain: Annotated[
        bool, Option("--explain", help="Also show the candidates and their latents.")
    ] = False,
    as_json: AsJson = False,
    to: To = None,
    nbest: Annotated[
        int | None, Option(min=1, help="Print so many for each line: number, score and text.")
    ] = None,
    profile: Profile = None,
) -> None:
    """Translate text as it arrives, one line out for each line in."""
    writable = output is None or (output.parent.is_dir() and not output.is_dir())
    require(writable, f"Cannot write {output}. Name a file in a folder that exists.")
    require(not (explain and nbest), "Give --explain or --nbest, not both.")
    # Reading a file through first finds a bad line before any work is done, and gives the total.
    total = sum(map(len, read_blocks(input_))) if input_ and input_.is_file() else None

    from natjax.console import progress
    from natjax.inference.explaining import explanation_lines
    from natjax.runtime import profiling

    translator = natjax.load(model, code=code, precision=precision)
    chosen, done = translator.search(search, settings or ()), 0

    def answer(sources: list[str]) -> list[str]:
        nonlocal done
        options: dict[str, Any] = {"to": to, "batch_size": batch_size}
        if explain:
            records = translator.explain(sources, chosen, **options)
            lines = [line for record in records for line in explanation_lines(record)]
        elif nbest:
            lists = translator.nbest(sources, nbest, chosen, **options)
            lines = [
                f"{number}\t{score:.4f}\t{text}"
                for number, found in enumerate(lists, done + 1)
                for text, score in found
            ]
            records = [
                {"source": source, "nbest": [{"translation": t, "score": s} for t, s in found]}
                for source, found in zip(sources, lists, strict=True)
            ]
        else:
            lines = translator.translate(
                sources, chosen, report=lambda count: report(done + count), **options
            )
            records = [{"source": s, "translation": t} for s, t in zip(sources, lines, strict=True)]
        done += len(sources)
        return [json.dumps(record) for record in records] if as_json else lines

    stdin: Any = sys.stdin.buffer
    blocks = read_blocks(input_) if input_ else decode_blocks(stdin.read1, "The input")
    # A bar would be drawn over translations that go to the same terminal.
    shown = total if output or not sys.stdout.isatty() else None
    with progress("translating", shown) as report, profiling(profile):
        if output:
            # Ending by an exception removes the unfinished file.
            signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
            write_lines(output, itertools.chain.from_iterable(map(answer, blocks)))
        else:
            for block in blocks:
                emit(answer(block))


def score(
    model: ModelPath,
    source: SourceFile,
    target: Annotated[Path, Option(help="The translations to score.")],
    precision: Precision = None,
    code: Code = None,
    to: To = None,
) -> None:
    """Print log p(target | source) for each pair of lines."""
    sources, targets = read_parallel(source, target)
    scores = natjax.load(model, code=code, precision=precision).score(sources, targets, to=to)
    emit([f"{value:.4f}" for value in scores])


def evaluate(
    reference: Annotated[list[Path], Option(help="The right translations; repeatable.")],
    model: Annotated[Path | None, Argument(metavar="[MODEL]", help="A model folder.")] = None,
    source: Annotated[Path | None, Option(help="The text for MODEL to translate.")] = None,
    translations: Annotated[
        Path | None, Option(help="Ready translations, to score in place of a model's.")
    ] = None,
    language: Annotated[
        str | None, Option(help="The target's, for BLEU's tokenizer; by default the model's.")
    ] = None,
    search: SearchName = None,
    settings: Settings = None,
    batch_size: BatchSize = None,
    precision: Precision = None,
    code: Code = None,
    as_json: AsJson = False,
    to: To = None,
) -> None:
    """Print sacreBLEU and chrF for a model's translations of a file, or for ready ones."""
    from natjax.console import progress
    from natjax.evaluation.metrics import describe, scores, toy_scores

    given = translations or source
    require(
        given is not None and (model is None) != (translations is None),
        "Give either MODEL and --source FILE, or --translations FILE.",
    )
    assert given is not None
    lines, *references = read_parallel(given, *reference)
    require(bool(lines), f"{given} is empty.")
    toy = {}
    if model:
        translator, sources = natjax.load(model, code=code, precision=precision), lines
        chosen, folder = translator.search(search, settings or ()), translator.folder
        with progress("translating", len(sources)) as report:
            lines = translator.translate(
                sources, chosen, to=to, batch_size=batch_size, report=report
            )
        language = language or to or folder.pair[1]
        toy = toy_scores(sources, lines, folder.pair) if folder.is_toy and not to else {}
    figures = scores(lines, references, language) | toy
    emit([json.dumps(figures)] if as_json else [describe(figures), figures["signature"]])


def bench(
    models: Annotated[list[Path], Argument(metavar="MODEL...", help="Model folders.")],
    source: SourceFile,
    reference: Annotated[Path | None, Option(help="Also score the timed outputs.")] = None,
    search: Annotated[
        list[str] | None, Option(help="Time only this NAME or MODEL:NAME; repeatable.")
    ] = None,
    sentences: Annotated[int, Option(min=1, help="Time this many lines, evenly spread.")] = 256,
    bulk: Annotated[
        int | None, Option(min=1, help="Time this many in batches; by default as many.")
    ] = None,
    batch_size: BatchSizes = None,
    repeats: Annotated[int, Option(min=1, help="Interleaved rounds.")] = 3,
    ctranslate2: Annotated[bool, Option(help="Time it too, if it is installed.")] = True,
    precision: Precision = None,
    code: Code = None,
    as_json: AsJson = False,
) -> None:
    """Time models side by side, text to text: latency, throughput, memory and compile time."""
    from natjax.evaluation.bench import Benchmark, table
    from natjax.evaluation.peer import Peer

    sources, *references = read_parallel(source, *[reference] if reference else [])
    timing = Benchmark(
        sentences, bulk, repeats, search or (), batch_size, Peer if ctranslate2 else None
    )
    opens = {
        str(path): partial(natjax.load, path, code=code, precision=precision) for path in models
    }
    report = timing.run(dict(opens), sources, *references)
    emit([json.dumps(report)] if as_json else table(report))


def export(
    model: ModelPath,
    to: Annotated[str, Option(help="The format: ctranslate2.")],
    out: Annotated[Path, Option(help="The folder to write.")],
) -> None:
    """Convert an autoregressive model for another engine."""
    if to != "ctranslate2":
        raise unknown("format", to, ["ctranslate2"])
    from natjax.inference.export import to_ctranslate2
    from natjax.inference.folder import ModelFolder

    to_ctranslate2(ModelFolder.read(model), out)
