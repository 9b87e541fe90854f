"""The command line: arguments in, results out. Commands import JAX late, so `--help` is quick."""

import sys
from typing import Annotated

import typer

from natjax import __version__, heap
from natjax.cli import training, translating
from natjax.errors import UserError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"natjax {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version)
    ] = False,
) -> None:
    """Non-autoregressive machine translation in JAX."""


app.command("list")(training.list_)
for _command in (
    training.train,
    training.sweep,
    translating.translate,
    translating.score,
    translating.evaluate,
    translating.bench,
    translating.export,
):
    app.command()(_command)


def main(program: typer.Typer = app) -> None:
    heap.keep_freed()
    try:
        program(prog_name="natjax")
    except (UserError, OSError) as error:
        sys.exit(f"natjax: {' '.join(str(error).splitlines())}")
