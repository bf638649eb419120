"""A command's result, on standard output."""

import json
from typing import Any


def output(as_json: bool, result: dict[str, Any], *for_people: Any) -> None:
    from rich.console import Console

    from faa.report.text import printable

    if as_json:
        print(json.dumps(result, allow_nan=False))
        return
    console = Console(markup=False, highlight=False, emoji=False)
    for item in for_people:
        console.print(printable(item) if isinstance(item, str) else item, soft_wrap=isinstance(item, str))
