"""`faa predict`."""

from faa.cli.options import Keywords, with_flags
from faa.cli.output import output
from faa.commands.settings import PredictSettings


@with_flags(PredictSettings)
def command(given: Keywords, as_json: bool) -> None:
    from faa.commands.predict import predict_files
    from faa.report import tables

    found = [prediction._asdict() for prediction in predict_files(**given)]
    shown = f"Wrote {len(found):,} label(s) to {given['out']}." if "out" in given else tables.predictions_table(found)
    output(as_json, {"predictions": found}, shown)
