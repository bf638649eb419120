"""`faa compare`."""

from faa.cli.options import Keywords, with_flags
from faa.cli.output import output
from faa.commands.settings import CompareFlags, CompareRunsSettings
from faa.errors import InputError


@with_flags(CompareFlags)
def command(given: Keywords, as_json: bool) -> None:
    if runs := given.pop("runs", None):
        _of_runs(runs, given, as_json)
    else:
        _of_policy(given, as_json)


def _of_runs(runs: list[str], given: Keywords, as_json: bool) -> None:
    if len(runs) != 2:
        raise InputError(f"Give two run folders, and not {len(runs)}. To check a policy, give none and pass --policy.")
    if others := sorted(given.keys() - CompareRunsSettings.model_fields.keys()):
        raise InputError(f"--{others[0].replace('_', '-')} is for checking a policy. Drop it, or the run folders.")
    from faa.commands.compare_runs import compare_runs
    from faa.report import tables

    result = compare_runs(runs[0], runs[1], **given)
    output(as_json, result.record(), tables.paired_table(result), *result.describe())


def _of_policy(given: Keywords, as_json: bool) -> None:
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
