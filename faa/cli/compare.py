"""`faa compare`."""

from faa.cli.options import Keywords, with_flags
from faa.cli.output import output
from faa.commands.settings import CompareSettings


@with_flags(CompareSettings)
def command(given: Keywords, as_json: bool) -> None:
    from faa.commands.compare import compare_policy
    from faa.report import tables

    result = compare_policy(**given)
    plot = result.file.with_suffix(".png")
    output(
        as_json,
        result.record() | {"plot": str(plot)},
        tables.comparison_table(result),
        f"Plot: {plot}",
        f"Report: {plot.with_suffix('.html')}",
    )
