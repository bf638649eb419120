"""`faa eval`."""

from faa.cli.options import Keywords, with_flags
from faa.cli.output import output
from faa.commands.settings import EvaluateSettings


@with_flags(EvaluateSettings)
def command(given: Keywords, as_json: bool) -> None:
    from faa.commands.evaluate import evaluate_and_store
    from faa.report import tables

    result, plot = evaluate_and_store(EvaluateSettings(**given))
    shown = [tables.sweep_table(result), tables.class_table(result), *result.describe()]
    output(as_json, result.record(), *shown, f"Plot: {plot}")
