"""The list of commands, and their exit codes."""

import atexit
import gc
import io
import os
import sys
import time
from importlib import import_module
from typing import Annotated

import typer

from faa import __version__
from faa.errors import InputError, RunError

# Each has a module of its name.
COMMANDS = {
    "inspect": "Check a data set: its classes, what faa will do with it, and what looks wrong.",
    "audit": "List the images whose labels are likely wrong, each with a suggested class. It changes none of them.",
    "search": "Search an augmentation policy for a data set, with Fast AutoAugment.",
    "show": "Draw a policy: your images before and after, and each operation's frequency and magnitude.",
    "compare": "Compare two trained runs, or check whether a --policy beats TrivialAugment and other free ones.",
    "train": "Train a classifier: with YOTO, a fixed β, or plain cross-entropy.",
    "eval": "Score a trained model on the test split, over its range of β.",
    "predict": "Label images with a trained model.",
    "export": "Write a model that runs without faa, with β, the preprocessing and the class names built in.",
    "clear-cache": "Delete the decoded copies of your images, and their features. Test splits stay as they are.",
}


def build_app(arguments: list[str]) -> typer.Typer:
    """Build the CLI. Only a command that is named gets its flags, which halves the time of `--help`."""
    app = typer.Typer(
        help="Find the right image augmentation for a data set, and train a classifier that copes with rare classes.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(_root)
    for name, summary in COMMANDS.items():
        command = import_module(f"faa.cli.{name.replace('-', '_')}").command if name in arguments else lambda: None
        app.command(name, help=summary)(command)
    return app


def run() -> None:
    """Run `main` as a process of its own.

    Torch's imports make a million objects. Python would spend seconds looking for garbage among them, and taking them
    apart at the end. So the process leaves as soon as the exit handlers that come after this one have run.
    """
    gc.set_threshold(50_000)
    codes: list[int] = []
    atexit.register(_leave, codes)
    try:
        main()
    except SystemExit as stop:
        codes.append(int(stop.code or 0))
        raise


def _leave(codes: list[int]) -> None:
    if codes and "torch" in sys.modules:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(codes[0])


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it has no β
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        build_app(sys.argv[1:])(prog_name="faa", obj=time.time())  # a time budget includes the imports
    except (InputError, RunError, OSError) as error:
        from faa.cli.terminal import TerminalProgress

        TerminalProgress().say(f"Error: {error}", "red")
        sys.exit(2 if isinstance(error, InputError) else 1)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"faa {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    pass
