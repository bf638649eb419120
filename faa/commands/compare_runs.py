"""`faa compare RUN RUN`: is one trained model better than another?"""

import os
from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from faa.commands.evaluate import images_to_score, logits_of
from faa.commands.load import load_model
from faa.commands.settings import CompareRunsSettings, EvaluateSettings
from faa.commands.signatures import takes
from faa.data.images import Images, Indices, Mask
from faa.errors import InputError
from faa.evaluation.paired import RunComparison
from faa.evaluation.sweep import shown_beta
from faa.runs.models import betas_to_score
from faa.runs.record import TrainRecord
from faa.settings import PathLike


class _Outcomes(NamedTuple):
    rows: dict[Hashable, int]  # by what the image and its label are known by in any run
    right: Mask
    labels: Indices
    clusters: Indices
    classes: list[str]


@takes(CompareRunsSettings)
def compare_runs(settings: CompareRunsSettings) -> RunComparison:
    """Score two trained models, each as it is stored, on the test images that they share."""
    runs = (settings.first, settings.second)
    records = [TrainRecord.read(run) for run in runs]
    first, second = (_outcomes(run, record, settings) for run, record in zip(runs, records, strict=True))
    shared = [key for key in first.rows if key in second.rows]
    if not shared:
        raise InputError(
            f"{records[0].folder} and {records[1].folder} share no test image with the same label. "
            "Pass --dataset, with labelled images that neither has learned from."
        )
    if unshared := len(first.rows) + len(second.rows) - 2 * len(shared):
        settings.progress.warn(f"{unshared:,} image(s) are test images of only one of the runs, and are left out.")
    rows, others = ([outcomes.rows[key] for key in shared] for outcomes in (first, second))
    return RunComparison.from_outcomes(
        [os.fspath(run) for run in runs],
        first.right[rows],
        second.right[others],
        first.labels[rows],
        first.clusters[rows],
        first.classes,
    )


def _outcomes(run: PathLike, record: TrainRecord, settings: CompareRunsSettings) -> _Outcomes:
    given = {name: getattr(settings, name) for name in settings.model_fields_set - {"first", "second"}}
    as_evaluated = EvaluateSettings(run=run, **given)
    model = load_model(run, device=settings.device)
    betas = betas_to_score(model)
    test = images_to_score(record, as_evaluated)
    logits = logits_of(model, record, test, betas, as_evaluated).calibrated(model)
    right = logits.at(shown_beta(model, betas)).argmax(1) == logits.labels
    rows = _rows(test.images, record.classes, "" if settings.dataset else record.source.dataset)
    return _Outcomes(rows, right, logits.labels, logits.clusters, record.classes)


def _rows(images: Images, classes: list[str], dataset: str | None) -> dict[Hashable, int]:
    """Key each image by its original pixels or, in a published `dataset`, its name: neither depends on its size."""
    if images.phashes is None:
        keys = [(dataset, images.name_of(row)) for row in range(len(images))]
    else:
        keys = images.phashes["key"].tolist()
    copies = Counter[Hashable]()
    rows: dict[Hashable, int] = {}
    for row, (key, label) in enumerate(zip(keys, images.labels, strict=True)):
        copies[key, label] += 1
        rows[key, classes[label], copies[key, label]] = row
    return rows
