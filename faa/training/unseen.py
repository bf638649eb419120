"""Finding the images on which a stored model may be tested."""

import posixpath
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from faa.data.findings import Findings, Topic, listed
from faa.data.held_out import draw_test_by_order
from faa.data.image_files import report_broken, suffix_of
from faa.data.images import Images, Source
from faa.data.loading import check_depth, reduced
from faa.data.settings import DatasetLike, DataSettings
from faa.data.sources import Opened, path_of, relabelled
from faa.errors import InputError
from faa.progress import Progress
from faa.training.record import TrainRecord
from faa.training.split_record import SplitRecord, marks_of

_RESTORE = "Point --dataset at the original images, or train again."
_CHANGED = f"An image that was held out for testing is gone or has changed since the training. {_RESTORE}"
_SUFFIXES_OF_FORMAT_1 = (".bmp", ".gif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")


class Unseen(NamedTuple):
    images: Images
    left_out: int  # as copies of images that the model has learned


def find_test_images(
    run: TrainRecord, dataset: DatasetLike | None, settings: DataSettings, progress: Progress
) -> Unseen:
    given, origin = dataset is not None, run.source
    remembered = origin.layout | {
        "data_dir": origin.data_dir,
        "imbalance": run.data.imbalance,
        "subset": run.data.subset,
    }
    settings = settings.or_else(remembered)
    # What an earlier release learned without asking is settled.
    tolerated: tuple[Topic, ...] = ("groups",) if run.version >= 3 else ("classes", "groups", "masks")
    findings = Findings(tolerated)
    opened = Opened.of(dataset if given else _original(run), settings, findings, run.classes)
    source = opened.read(run.decoding, progress)
    for note in findings.notes * given + findings.doubts * (run.version < 3):
        progress.warn(note)

    def check_all_there() -> None:
        report_broken(source.broken, settings.skip_broken or origin.skip_broken, progress)
        if not source.splits:
            raise InputError("None of the data set's images can be read.")

    if run.version == 1:
        check_all_there()
        return Unseen(_as_the_model_knows(_drawn_again(run, source, settings), source, run), 0)

    record = SplitRecord.read(run.folder)
    test = _recorded(record, source.splits["train"]) if record.test and "train" in source.splits else None
    is_recorded = test is not None
    if test is None:
        if record.test and not given and "test" not in source.splits:
            raise InputError(_CHANGED)
        check_all_there()
        # A new folder is all test images.
        test = source.splits.get("test") or source.splits.get("train") or source.splits["validation"]
    learned = np.zeros(len(test), bool) if source.published and not given else record.learned(test, source)
    if learned.all():
        raise InputError(f"The model has learned from all {len(test):,} of these images, or from copies. Give others.")
    if record.test and "test" not in source.splits and learned.sum() > max(len(record.seen) / 2, len(record.test)):
        raise InputError(f"These are the model's training images. {_CHANGED}")
    left_out = int(learned.sum())
    if is_recorded and record.marks.left_out:  # those are not on the list
        left_out += len(record.marks.left_out)
    return Unseen(_as_the_model_knows(test[~learned], source, run), left_out)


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
    return images[rows] if (rows >= 0).all() else None


def _as_the_model_knows(images: Images, source: Source, run: TrainRecord) -> Images:
    if unknown := sorted({source.classes[label] for label in images.labels} - set(run.classes)):
        raise InputError(f"The model doesn't know these classes: {listed(unknown)}. Check --dataset.")
    check_depth(images, run.decoding)
    return relabelled(images, source.classes, run.classes)


def _drawn_again(run: TrainRecord, source: Source, settings: DataSettings) -> Images:
    """A folder of format 1 has no record of its split, only a fingerprint of the training images."""
    if "test" in source.splits:
        return source.splits["test"]
    images = replace(source.splits.get("train") or source.splits["validation"], groups=None)
    if images.names is not None:
        images = images[np.array([suffix_of(name) in (*_SUFFIXES_OF_FORMAT_1, "") for name in images.names])]
    held = draw_test_by_order(images)
    if reduced(images[~held], len(source.classes), settings).fingerprint() != run.data.fingerprint:
        raise InputError(
            f"The data set has changed since the training, so images held out now may have been trained on. {_RESTORE}"
        )
    return images[held]
