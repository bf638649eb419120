"""`faa audit`: which labels are wrong?"""

import functools
import operator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from faa.commands.settings import AuditSettings
from faa.commands.signatures import takes
from faa.data.checks import check_classes
from faa.data.duplicates.clusters import in_clusters
from faa.data.findings import Findings
from faa.data.loading import read_whole, with_window
from faa.data.opening import OpenDataset
from faa.data.settings import DataSettings
from faa.devices import pick_device
from faa.errors import InputError
from faa.evaluation.audit import Suspect, likely_wrong
from faa.report.audit import audit_page
from faa.report.spreadsheet import to_csv
from faa.storage import check_not_input, check_output, write_output
from faa.training.features import head_inputs
from faa.training.plan import architecture_for, training_sides
from faa.training.settings import ModelSettings


class AuditResult(NamedTuple):
    """What `audit_labels` returns: a `Suspect` for each doubted label among all `images`, the likeliest wrong first."""

    suspects: list[Suspect]
    images: int
    file: Path
    page: Path


@takes(AuditSettings)
def audit_labels(settings: AuditSettings) -> AuditResult:
    """List the images of all splits whose labels are likely wrong, in a CSV file and on a page."""
    progress = settings.progress
    device = pick_device(settings.device)
    model_settings = ModelSettings(model=settings.model, weights=settings.weights, pretrained=True)
    opened = OpenDataset.open(settings.dataset, settings.narrowed_to(DataSettings), Findings())
    file = _output(settings, opened)
    source = read_whole(opened, opened.decoding(training_sides(model_settings.network, device)), progress)
    check_classes(opened.name, source)
    source = with_window(opened, source, np.zeros(len(source.splits["train"]), bool), progress)
    for note in opened.findings.notes:
        progress.warn(note)
    images = in_clusters(functools.reduce(operator.add, source.splits.values()), settings.ignore_copies)

    architecture = architecture_for(model_settings, source.classes, source.decoding)
    model = architecture.build(to_train=True).to(device)
    with progress.stage("Computing features", len(images), advice="To shorten it, lower --image-size.") as advance:
        features = head_inputs(model, architecture, images, advance)
    rows, suggested, scores = likely_wrong(features, images, len(source.classes))
    folder = opened.listings[0].folder if opened.location else Path()
    suspects = [
        Suspect(str(folder / images.name_of(row)), source.classes[images.labels[row]], source.classes[other], score)
        for row, other, score in zip(rows, suggested, scores.tolist(), strict=True)
    ]
    page = file.with_suffix(".html")
    write_output(file, to_csv(Suspect._fields, suspects), progress)
    write_output(page, audit_page(opened.name, suspects, images[rows], len(images), source.decoding), progress)
    return AuditResult(suspects, len(images), file, page)


def _output(settings: AuditSettings, opened: OpenDataset) -> Path:
    file = Path(settings.out or Path("runs", f"audit-{opened.name}.csv"))
    if file.suffix.lower() != ".csv":
        raise InputError(f"--out {file}: the list is a CSV file, so give a name that ends in .csv.")
    check_output(file)
    check_output(file.with_suffix(".html"))
    check_not_input(file, opened.reads(file))
    return file
