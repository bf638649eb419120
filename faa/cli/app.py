"""The list of commands, and their exit codes."""

import atexit
import gc
import sys
import time
from typing import Annotated

import typer

from faa import __version__
from faa.cli import compare, evaluate, export, inspect, predict, search, show, train
from faa.errors import InputError, RunError

app = typer.Typer(
    help="Find the right image augmentation for a data set, and train a classifier that copes with rare classes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("inspect")(inspect.command)
app.command("search")(search.command)
app.command("show")(show.command)
app.command("compare")(compare.command)
app.command("train")(train.command)
app.command("eval")(evaluate.command)
app.command("predict")(predict.command)
app.command("export")(export.command)


def main() -> None:
    # Torch's imports make a million objects. Python would spend seconds looking for garbage among them.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="faa", obj=time.time())  # a time budget includes the imports
    except (InputError, RunError, OSError) as error:
        from faa.cli.terminal import TerminalProgress

        TerminalProgress().say(f"Error: {error}", "red")
        sys.exit(2 if isinstance(error, InputError) else 1)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"faa {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    pass
