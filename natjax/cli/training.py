"""The commands that make models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from natjax.cli.common import Code, Data, Out, Profile, Runs, Settings, emit

Pair = Annotated[str | None, Option(help="Source and target language, like de-en.")]
Size = Annotated[str | None, Option(help="By default toy for the toy corpus, else tiny.")]
Epochs = Annotated[float | None, Option(help="The length of every training stage.")]
Steps = Annotated[int | None, Option(help="The same, in updates.")]
Seed = Annotated[int | None, Option(help="Seeds weights, batches and dropout.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show the stages and stop.")]
Coordinator = Annotated[
    str | None, Option(help="To use several hosts: auto, or the first one's ADDRESS:PORT.")
]
Hosts = Annotated[int | None, Option("--hosts", help="How many there are.")]
Host = Annotated[int | None, Option(help="Which one this is, from 0.")]


def list_() -> None:
    """List the experiments, sweeps and sizes."""
    from natjax.pipeline.catalogue import listing

    emit(listing())


def train(
    experiment: Annotated[
        str,
        Argument(
            metavar="EXP", help="A shipped name, a Python file, or a model folder to go on with."
        ),
    ],
    data: Data = None,
    pair: Pair = None,
    size: Size = None,
    epochs: Epochs = None,
    steps: Steps = None,
    seed: Seed = None,
    settings: Settings = None,
    runs: Runs = Path("runs"),
    out: Out = None,
    dry_run: DryRun = False,
    coordinator: Coordinator = None,
    host_count: Hosts = None,
    host: Host = None,
    profile: Profile = None,
    code: Code = None,
) -> None:
    """Train an experiment and score it. Run the same command again to resume."""
    from natjax import hosts, spec
    from natjax.pipeline.cache import Cache
    from natjax.pipeline.runner import Run
    from natjax.pipeline.summary import summary

    hosts.connect(coordinator, host_count, host)
    if code:
        spec.run_file(code)
    run = Run.resolve(
        experiment, data, pair, size, epochs, steps, seed, settings or (), dry_run, profile
    )
    cache, out = Cache(runs), out or runs / run.folder_name
    if dry_run:
        emit(run.outline(cache))
        return
    metrics = run.execute(cache, out)
    if hosts.is_first():
        emit(summary(run, cache, metrics, out))


def sweep(
    name: Annotated[str, Argument(metavar="NAME", help="A shipped name, or a Python file.")],
    data: Data = None,
    pair: Pair = None,
    size: Size = None,
    epochs: Epochs = None,
    steps: Steps = None,
    seed: Seed = None,
    settings: Settings = None,
    only: Annotated[list[str] | None, Option(help="Run only this entry; repeatable.")] = None,
    runs: Runs = Path("runs"),
    out: Out = None,
    dry_run: DryRun = False,
    coordinator: Coordinator = None,
    host_count: Hosts = None,
    host: Host = None,
) -> None:
    """Train, score and time every entry of a sweep, and write its report. It resumes too."""
    from natjax import hosts
    from natjax.console import say
    from natjax.pipeline.cache import Cache
    from natjax.pipeline.runner import Request
    from natjax.sweeps import report
    from natjax.sweeps.sweep import Sweep

    hosts.connect(coordinator, host_count, host)
    request = Request(data, pair, size, epochs, steps, seed, settings or (), dry_run)
    plan, cache = Sweep.resolve(name, request, only or ()), Cache(runs)
    out = out or runs / plan.folder_name
    plan.check(cache)
    if dry_run:
        emit(plan.outline(cache))
        statuses = [outcome.status for outcome in plan.outcomes]
    else:
        report.check_destination(out)
        say("\n".join([plan.title, *plan.outline(cache), ""]))
        plan.execute(cache)
        figures = report.gather(plan, cache)
        statuses = [entry["status"] for entry in figures["entries"]]
        if hosts.is_first():
            report.write(figures, out)
            emit(
                [
                    *report.table(figures),
                    f"The report is {out / 'report.html'}, and report.json beside it.",
                ]
            )
    raise Exit("failed" in statuses)
