"""`faa export`: trace, write, check, and only then store."""

from pathlib import Path
from typing import NamedTuple

from faa.commands.load import load_folded, load_model
from faa.commands.settings import ExportSettings
from faa.commands.signatures import takes
from faa.errors import InputError, RunError
from faa.export.check import largest_difference
from faa.export.formats import FORMATS, Format
from faa.export.tracing import exported
from faa.runs.models import files_of_model
from faa.storage import check_not_input, check_output, is_among, write_output

TOLERANCE = 0.01  # of a probability; scaling may round a few pixels the other way


class ExportResult(NamedTuple):
    """What `export_model` returns. `difference` is the largest that its check found in a probability."""

    file: Path
    beta: float | None
    difference: float


@takes(ExportSettings)
def export_model(settings: ExportSettings) -> ExportResult:
    """Write a run's model as one file that runs without faa, fixed at `beta` or else at its chosen β."""
    file = Path(settings.out)
    format = _format(settings.format, file)
    check_output(file)
    check_not_input(file, is_among(file, files_of_model(settings.run)))
    folded = load_folded(settings, settings.beta, "cpu")
    beta = folded.model.chosen_beta
    content, runner = exported(folded, format, settings.static)
    trained = load_model(settings.run, model=settings.model, device="cpu")
    trained.thresholds = folded.model.thresholds
    trained.temperature = folded.model.temperature
    difference = largest_difference(runner, trained, beta, folded.decoding, settings.static)
    if not difference <= TOLERANCE:
        raise RunError(f"The export's probabilities are off by up to {difference:.3g}, so {file} was not written.")
    write_output(file, content, settings.progress)
    return ExportResult(file, beta, difference)


def _format(name: str | None, file: Path) -> Format:
    implied = next((name for name, known in FORMATS.items() if known.suffix == file.suffix), None)
    if name and implied and name != implied:
        raise InputError(f"--format {name} doesn't go with the suffix of {file}. Change one of them.")
    if not (name := name or implied):
        raise InputError("Pass --format onnx or --format torch, or an --out that ends in .onnx or .pt2.")
    return FORMATS[name]
