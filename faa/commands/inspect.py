"""`faa inspect`."""

from pathlib import Path
from typing import NamedTuple

from faa.commands.settings import InspectSettings
from faa.commands.signatures import takes
from faa.data.findings import Findings
from faa.data.inspection import Inspection, examine
from faa.data.opening import OpenDataset
from faa.devices import limit_threads
from faa.errors import InputError
from faa.report.inspection import contact_sheet, long_lists
from faa.report.plots import check_picture, png
from faa.storage import check_not_input, check_output, write_atomically, write_output


class InspectResult(NamedTuple):
    inspection: Inspection
    sheet: Path | None
    lists: Path | None  # None if there is nothing to list


@takes(InspectSettings)
def inspect_dataset(settings: InspectSettings) -> InspectResult:
    """Check a data set, and write its contact sheet."""
    check_picture(settings.out)
    limit_threads()
    opened = OpenDataset.open(settings.dataset, settings, Findings(tolerated=("groups", "masks")))
    sheet = Path(settings.out or Path("runs", f"inspect-{opened.name}.png"))
    check_not_input(sheet, opened.reads(sheet))
    inspection = examine(opened, settings.progress)
    try:
        check_output(sheet)
    except InputError as error:  # looking at data needs no folder to write to
        settings.progress.warn(f"No contact sheet. {error}")
        return InspectResult(inspection, None, None)

    def write(file: Path, content: str | bytes) -> Path:
        if settings.out:
            write_output(file, content, settings.progress)
        else:
            write_atomically(file, content)
        return file

    write(sheet, png(contact_sheet(inspection)))
    lists = long_lists(inspection)
    file = sheet.with_suffix(".csv")
    if settings.out and opened.reads(file):
        file = file.with_stem(f"{file.stem}-findings")
    return InspectResult(inspection, sheet, write(file, lists) if lists else None)
