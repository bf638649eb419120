"""`faa inspect`."""

from faa.cli.options import Keywords, with_flags
from faa.cli.output import output
from faa.commands.settings import InspectSettings


@with_flags(InspectSettings)
def command(given: Keywords, as_json: bool) -> None:
    from faa.commands.inspect import inspect_dataset
    from faa.report import inspection, tables

    found, sheet, lists = inspect_dataset(**given)
    output(
        as_json,
        found.record() | {"picture": sheet and str(sheet), "lists": lists and str(lists)},
        tables.counts_table(found),
        *inspection.describe_plan(found),
        *inspection.describe_problems(found),
        *(f"{title}: {file}" for title, file in (("Contact sheet", sheet), ("Full lists", lists)) if file),
    )
