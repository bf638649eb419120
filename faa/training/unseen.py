"""Finding the images on which a stored model may be tested."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from faa.data.decoding import report_broken
from faa.data.images import Images, Source
from faa.data.loading import THUMBNAILS, Data, DatasetLike, DataSettings, load_data, path_of, read_source
from faa.errors import InputError
from faa.progress import Progress
from faa.runs import Run

SPLIT = "split.json"
_RESTORE = "Point --dataset at the original images, or train again."


def _marks(images: Images) -> list[str]:
    return [key[:8].hex() for key in images.hashes()]


def split_record(data: Data) -> dict[str, Any]:
    """Which images a training learns from and, if we drew them, which it is tested on: by their pixels."""
    test, seen = data.test, {*_marks(data.train), *(_marks(data.validation) if data.validation else ())}
    marks = _marks(test)
    drawn = [[mark, data.classes[test.labels[row]], test.name_of(row)] for row, mark in enumerate(marks)]
    return {"test": drawn if data.test_is_drawn else None, "seen": sorted(seen - set(marks))}


def find_test_images(
    run: Run, dataset: DatasetLike | None, data_dir: Path | None, skip_broken: bool, progress: Progress
) -> Images:
    origin, trained_on = run.settings["source"], run.settings["data"]
    given, dataset = dataset is not None, origin["dataset"] if dataset is None else dataset
    if dataset is None:
        raise InputError("This model was trained on a torch Dataset. Evaluate it from Python, with dataset=<it>.")
    if not given and (path := path_of(dataset)) and not path.exists():
        raise InputError(f"The model was trained on {path}, which is gone. Pass its new place as --dataset.")
    settings = DataSettings(
        data_dir=data_dir or origin["data_dir"],
        skip_broken=skip_broken or origin["skip_broken"],
        **{name: trained_on[name] for name in ("image_size", "imbalance", "subset")},
    )
    if run.version == 1:
        return _drawn_again(run, load_data(dataset, settings, progress))

    source, record = read_source(dataset, settings, progress, THUMBNAILS), json.loads((run.path / SPLIT).read_bytes())
    test = _recorded(source, record["test"]) if record["test"] else None
    if test is None:
        if not given and "test" not in source.splits:
            raise InputError(
                f"An image that was held out for testing is gone or has changed since the training. {_RESTORE}"
            )
        report_broken(source.broken, settings.skip_broken, progress)
        test = source.splits.get("test", source.splits["train"])  # a new folder is all test images
    if leaked := len(set(_marks(test)) & set(record["seen"])):
        raise InputError(f"The model has learned from {leaked:,} of the images that it would be tested on. {_RESTORE}")
    return _relabelled(test, source.classes, run.settings["classes"])


def _recorded(source: Source, entries: list[list[str]]) -> Images | None:
    """The images that were drawn, whatever has been added beside them. None unless all are there."""
    images = source.splits["train"]
    rows = {(mark, source.classes[images.labels[row]]): row for row, mark in enumerate(_marks(images))}
    found = [rows.get((mark, label)) for mark, label, _ in entries]
    return images[np.array(found)] if None not in found else None


def _relabelled(images: Images, theirs: tuple[str, ...], ours: list[str]) -> Images:
    if unknown := sorted({theirs[label] for label in images.labels} - set(ours)):
        raise InputError(f"The model doesn't know these classes: {', '.join(unknown)}. Check --dataset.")
    return replace(
        images, labels=np.array([ours.index(name) if name in ours else -1 for name in theirs])[images.labels]
    )


def _drawn_again(run: Run, data: Data) -> Images:
    """A folder of format 1 has no record of its split, only a fingerprint of the training images."""
    if data.test_is_drawn and data.train.fingerprint() != run.settings["data"]["fingerprint"]:
        raise InputError(
            f"{data.name} has changed since the training, so images held out now may have been trained on. {_RESTORE}"
        )
    return _relabelled(data.test, data.classes, run.settings["classes"])
