"""`faa export`."""

from faa.cli.options import Keywords, with_flags
from faa.cli.output import output
from faa.commands.settings import ExportSettings


@with_flags(ExportSettings)
def command(given: Keywords, as_json: bool) -> None:
    from faa.commands.export import export_model
    from faa.export.deployed import describe_input
    from faa.runs.record import TrainRecord

    file, beta, difference = export_model(**given)
    takes = describe_input(TrainRecord.read(given["run"]).decoding, given.get("static", False))
    output(
        as_json,
        {"file": str(file), "beta": beta, "difference": difference},
        f"Wrote {file}, at β = {beta:.12g}. Its probabilities are within {difference:.0e} of the trained model's.",
        f"It takes {takes}.",
    )
