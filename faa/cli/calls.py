"""Into and out of a command."""

import json
from typing import Any

import typer


def given(context: typer.Context) -> dict[str, Any]:
    """The flags that were given, as keyword arguments of the function that does the work."""
    from faa.cli.terminal import TerminalProgress

    given = {name: value for name, value in context.params.items() if value is not None and name != "as_json"}
    return given | {"progress": TerminalProgress()}


def output(as_json: bool, result: dict[str, Any], *for_people: Any) -> None:
    from rich.console import Console

    from faa.report.words import printable

    if as_json:
        print(json.dumps(result, allow_nan=False))
        return
    console = Console(markup=False, highlight=False, emoji=False)
    for item in for_people:
        console.print(printable(item) if isinstance(item, str) else item, soft_wrap=isinstance(item, str))
