"""Finding the images on which a stored model may be tested."""

import os
import posixpath
from pathlib import Path
from typing import NamedTuple

import numpy as np

from faa.data.checks import check_depth
from faa.data.findings import Findings, Topic, listed
from faa.data.image_files import report_broken
from faa.data.images import Images, Source
from faa.data.settings import DatasetLike, DataSettings, LayoutSettings
from faa.data.sources import OpenDataset, path_of, relabelled
from faa.errors import InputError
from faa.progress import Progress
from faa.runs.record import TrainRecord
from faa.runs.split_record import SplitRecord, marks_of
from faa.runs.upgrade import drawn_again

_RESTORE = "Point --dataset at the original images, or train again."
_CHANGED = f"An image that was held out for testing is gone or has changed since the training. {_RESTORE}"


class TestImages(NamedTuple):
    images: Images
    left_out: int  # as copies of images that the model has learned


def find_test_images(
    run: TrainRecord, dataset: DatasetLike | None, layout: LayoutSettings, progress: Progress
) -> TestImages:
    """`dataset` is the run's own if that has moved, or new labelled images."""
    source, settings = _read(run, dataset, layout, progress)
    if not run.has_split_record:
        _check_whole(source, settings, progress)
        if (drawn := drawn_again(source, settings, run.data.fingerprint)) is None:
            raise InputError(_CHANGED)
        return TestImages(_as_the_model_knows(drawn, source, run), 0)

    record = SplitRecord.read(run.folder)
    test = _recorded(record, source.splits["train"]) if record.test and "train" in source.splits else None
    not_listed = 0 if test is None else len(record.marks.left_out)
    lost_its_draw = test is None and bool(record.test) and "test" not in source.splits
    if lost_its_draw and _is_the_original(run, dataset):
        raise InputError(_CHANGED)
    if test is None:
        _check_whole(source, settings, progress)
        # A new folder is all test images.
        test = source.splits.get("test") or source.splits.get("train") or source.splits["validation"]

    learned = np.zeros(len(test), bool) if source.published and dataset is None else record.learned(test, source)
    mostly_learned = max(len(record.seen) / 2, len(record.test or ())) < learned.sum() < len(test)
    if lost_its_draw and mostly_learned:
        raise InputError(f"These are the model's training images. {_CHANGED}")
    learned |= record.in_learned_groups(test)
    if learned.all():
        raise InputError(
            f"The model has learned from all {len(test):,} of these images, their copies or their groups. Give others."
        )
    return TestImages(_as_the_model_knows(test[~learned], source, run), int(learned.sum()) + not_listed)


def _read(
    run: TrainRecord, dataset: DatasetLike | None, layout: LayoutSettings, progress: Progress
) -> tuple[Source, DataSettings]:
    origin = run.source
    given = dict(layout.narrowed_to(LayoutSettings))
    given["skip_broken"] |= origin.skip_broken
    remembered = {"data_dir": origin.data_dir, "imbalance": run.data.imbalance, "subset": run.data.subset}
    plain = DataSettings(**given).or_else(remembered)
    settings = plain.or_else(origin.layout)
    # What an earlier release learned without asking is settled.
    tolerated: tuple[Topic, ...] = ("groups",) if run.layout_was_checked else ("classes", "groups", "masks")
    findings = Findings(tolerated)
    try:
        opened = OpenDataset.of(_original(run) if dataset is None else dataset, settings, findings, run.classes)
    except InputError:
        if dataset is None or not origin.layout:
            raise
        findings = Findings(tolerated)
        opened = OpenDataset.of(dataset, plain, findings, run.classes)  # new images may be laid out in another way
    source = opened.read(run.decoding, progress)
    for note in () if dataset is None else findings.notes:
        progress.warn(note)
    for doubt in () if run.layout_was_checked else findings.doubts:
        progress.warn(doubt)
    return source, settings


def _check_whole(source: Source, settings: DataSettings, progress: Progress) -> None:
    report_broken(source.broken, settings.skip_broken, progress)
    if not source.splits:
        raise InputError("None of the data set's images can be read.")


def _is_the_original(run: TrainRecord, dataset: DatasetLike | None) -> bool:
    path = path_of(dataset)
    return dataset is None or (path is not None and os.path.realpath(path) == run.source.dataset)


def _original(run: TrainRecord) -> DatasetLike:
    origin = run.source
    if origin.dataset is None:
        raise InputError("This model's test images came from Python. Evaluate it there, with dataset=<them>.")
    path = path_of(origin.dataset)
    if path is None or path.exists():
        return origin.dataset
    if origin.from_run and (beside := Path(run.folder, origin.from_run)).exists():
        return beside.resolve()
    raise InputError(f"The model was trained on {path}, which is gone. Pass its new place as --dataset.")


def _recorded(record: SplitRecord, images: Images) -> Images | None:
    """The images that were drawn, with their present labels, whatever has been added. None unless all are there."""
    assert record.test
    marks = marks_of(images)
    names = [images.name_of(row) for row in range(len(images))]
    by_both = {key: row for row, key in enumerate(zip(marks, names, strict=True))}
    by_mark = {mark: row for row, mark in enumerate(marks)}
    rows = np.array([by_both.get((mark, name), by_mark.get(mark, -1)) for mark, _, name in record.test])

    # Those that were resized or saved again have only their names, and their looks.
    by_stem = {posixpath.splitext(name)[0]: row for row, name in enumerate(names)}
    by_name = {name: row for row, name in enumerate(names)}
    namesakes = np.array([by_name.get(name, by_stem.get(posixpath.splitext(name)[0], -1)) for *_, name in record.test])
    altered = np.flatnonzero((rows < 0) & (namesakes >= 0))
    if len(altered) and record.still_alike(altered, images[namesakes[altered]]):
        rows[altered] = namesakes[altered]
        found = np.count_nonzero(rows >= 0)
        if len(rows) / 2 < found < min(len(rows), len(images)):
            raise InputError(_CHANGED)
    elif len(altered) and record.derived(altered, images[namesakes[altered]]):
        raise InputError(_CHANGED)
    return images[rows] if (rows >= 0).all() else None


def _as_the_model_knows(images: Images, source: Source, run: TrainRecord) -> Images:
    if unknown := sorted({source.classes[label] for label in images.labels} - set(run.classes)):
        raise InputError(f"The model doesn't know these classes: {listed(unknown)}. Check --dataset.")
    check_depth(images, run.decoding)
    return relabelled(images, source.classes, run.classes)
