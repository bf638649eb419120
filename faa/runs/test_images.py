"""Finding the images on which a stored model may be tested."""

import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from faa.data.checks import check_depth, describe_clipping
from faa.data.decode.source import Source
from faa.data.duplicates.overlap import Overlap
from faa.data.findings import Findings, Topic, listed
from faa.data.image_files import report_broken
from faa.data.images import Images, Indices, Mask
from faa.data.labels import indices_among, reindexed
from faa.data.opening import OpenDataset, path_of
from faa.data.settings import DatasetLike, DataSettings, LayoutSettings
from faa.data.split.drawn import RESTORE, find_drawn
from faa.data.split.record import SplitRecord, has_hash, short_hashes
from faa.errors import InputError
from faa.progress import Progress, Quiet
from faa.runs.record import TrainRecord
from faa.runs.upgrade import as_it_was_read, drawn_again


class TestImages(NamedTuple):
    images: Images
    left_out: int  # as the same photos as training images, or from their groups
    suspects: Mask  # those of `images` that look like training images


def find_test_images(
    run: TrainRecord, dataset: DatasetLike | None, layout: LayoutSettings, progress: Progress
) -> TestImages:
    """Find the run's test images. `dataset` is its own if that has moved, or new labelled images."""
    opened = _open(run, dataset, layout, progress)
    source = opened.read(run.decoding, progress)
    if not run.has_split_record:
        _check_whole(source, opened.settings, progress)
        if (drawn := drawn_again(source, opened.settings, run.data.fingerprint)) is None:
            raise InputError(f"The data set's images have changed since the training. {RESTORE}")
        return TestImages(_as_the_model_knows(drawn, source, run), 0, np.zeros(len(drawn), bool))

    record = SplitRecord.read(run.folder)
    was_drawn = bool(record.hashes.test) and "train" in source.splits
    has_no_split = was_drawn and "test" not in source.splits
    is_the_original = has_no_split and _is_the_original(run, dataset)
    rows = None
    # The data set of a run that this one continues may well hold only some of its images.
    is_of_an_ancestor = not _is_the_original(run, dataset) and any(
        _is_the_original(earlier, dataset) for earlier in run.ancestors()
    )
    with suppress(InputError) if is_of_an_ancestor else nullcontext():
        rows = find_drawn(record, source.splits["train"], is_the_original) if was_drawn else None
    if rows is None:
        _check_whole(source, opened.settings, progress)
        # A new folder is all test images.
        test = source.splits.get("test") or source.splits.get("train") or source.splits["validation"]
    else:
        test = source.splits["train"][rows]
        _note_new_images(run, record, source.splits["train"], rows, progress)
    test = _as_the_model_knows(test, source, run)
    if clipped := describe_clipping(test, run.decoding):
        progress.warn(clipped)

    def seen() -> Iterator[Images]:
        """A format 2 record doesn't list a training image that was also a test image."""
        hashes = record.hashes.seen | set(short_hashes(test) if "test" in source.splits else ())
        own = source if dataset is None else _own_source(run, progress)
        return _learned(run, own or (source if "test" in source.splits else None), hashes, progress)

    if opened.published and dataset is None:
        learned = has_hash(test, record.hashes.left_out)
        suspects = np.zeros(len(test), bool)
    else:
        learned, suspects = record.overlap(test, seen, run.decoding, near=not opened.settings.ignore_copies)
    most = max(len(record.hashes.seen) / 2, len(record.hashes.test or ()))
    if rows is None and has_no_split and not is_of_an_ancestor and most < learned.sum() < len(test):
        raise InputError(f"These are the model's training images, and its test images have changed. {RESTORE}")
    learned = learned | record.in_learned_groups(test)
    if learned.all():
        raise InputError(
            f"The model has learned from all {len(test):,} images, their duplicates or their groups. Give others."
        )
    not_listed = 0 if rows is None else len(record.hashes.left_out)
    return TestImages(test[~learned], int(learned.sum()) + not_listed, suspects[~learned])


def overlap_with_run(
    run: TrainRecord, images: Images, classes: Sequence[str], near: bool, progress: Progress
) -> Overlap:
    """Which of another training's `images` the run has learned or validated on. They must be decoded as its own."""
    record = SplitRecord.read(run.folder)

    def seen() -> Iterator[Images]:
        return _learned(run, _own_source(run, progress), record.hashes.seen, progress)

    images = replace(images, labels=indices_among(classes, run.classes)[images.labels])
    learned, suspects = record.overlap(images, seen, run.decoding, near)
    return Overlap(learned | record.in_learned_groups(images), suspects)


def _learned(run: TrainRecord, own: Source | None, hashes: set[str], progress: Progress) -> Iterator[Images]:
    """The images with these marks in the run's `own` data set, and in those of the runs that it continues."""
    sources = chain([own], (_own_source(earlier, progress) for earlier in run.ancestors()))
    return (images for source in sources if source and (images := _among(source, hashes, run)))


def _own_source(run: TrainRecord, progress: Progress) -> Source | None:
    """Read the run's own data set, or return None if that is gone."""
    quiet = Quiet(progress)
    with suppress(InputError):
        return _open(run, None, LayoutSettings(), quiet).read(run.decoding, quiet)
    return None


def _open(run: TrainRecord, dataset: DatasetLike | None, layout: LayoutSettings, progress: Progress) -> OpenDataset:
    origin = run.source
    given = {name: getattr(layout, name) for name in layout.model_fields_set & LayoutSettings.model_fields.keys()}
    given["skip_broken"] = layout.skip_broken or origin.skip_broken
    remembered = {"data_dir": origin.data_dir, "imbalance": run.data.imbalance, "subset": run.data.subset}
    remembered |= {name: origin.layout.get(name) for name in ("relabel", "ignore_copies")}
    plain = DataSettings(**given).or_else(remembered)
    settings = plain.or_else(origin.layout)
    if dataset is None:  # its training has settled all ambiguities, or was made by a release that had none
        findings = Findings(("classes", "groups", "masks", "splits"))
        return OpenDataset.open(_original(run), settings, findings, run.classes)

    def opened_with(settings: DataSettings) -> OpenDataset:
        tolerated: tuple[Topic, ...] = ("groups", *run.unasked)
        return OpenDataset.open(as_it_was_read(dataset, run.decoding), settings, Findings(tolerated), run.classes)

    opened = None
    if settings != plain:
        with suppress(InputError):
            opened = opened_with(settings)
    if opened is None or not opened.has_a_class_among(run.classes):  # new images may be laid out in another way
        opened = opened_with(plain)
    for note in [
        *opened.findings.notes,
        *(ambiguity for topic in run.unasked for ambiguity in opened.findings.ambiguities[topic]),
    ]:
        progress.warn(note)
    return opened


def _among(source: Source, hashes: set[str], run: TrainRecord) -> Images | None:
    """Return the training images with these marks, labelled as the model knows them."""
    if not (train := source.splits.get("train")):
        return None
    train = reindexed(train, source.classes, run.classes)
    return train[has_hash(train, hashes) & (train.labels >= 0)]


def _note_new_images(run: TrainRecord, record: SplitRecord, images: Images, drawn: Indices, progress: Progress) -> None:
    hashes = record.hashes
    if hashes.unused is None and (run.data.subset or run.data.imbalance):
        return
    new = ~has_hash(images, hashes.seen | hashes.scored | hashes.left_out | (hashes.unused or set()))
    new[drawn] = False
    if new.any():
        names = listed(map(images.name_of, np.flatnonzero(new).tolist()), 3)
        progress.warn(
            f"{new.sum():,} image(s) are new or changed since the training, and are not scored: {names}. To score "
            "new images, put them in a data set of their own, and give that as --dataset."
        )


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
    raise InputError(f"The model was trained on {path}, which is gone. Pass its new path as --dataset.")


def _as_the_model_knows(images: Images, source: Source, run: TrainRecord) -> Images:
    if unknown := sorted({source.classes[label] for label in images.labels} - set(run.classes)):
        raise InputError(f"The model doesn't know these classes: {listed(unknown)}. Check --dataset.")
    check_depth(images, run.decoding)
    return reindexed(images, source.classes, run.classes)
