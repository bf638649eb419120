"""`faa train --weights RUN`: the new images, as the earlier run decodes them and less those that it has learned."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from faa.commands.settings import TrainSettings
from faa.data.duplicates.overlap import Overlap
from faa.data.findings import Findings, listed
from faa.data.images import Images, Mask
from faa.data.labels import indices_among
from faa.data.loading import Data, load_opened
from faa.data.opening import OpenDataset
from faa.data.settings import DatasetLike
from faa.data.split.record import SplitRecord, has_hash
from faa.errors import InputError
from faa.runs.record import TrainRecord
from faa.runs.test_images import overlap_with_run


def load_after(earlier: TrainRecord, dataset: DatasetLike, settings: TrainSettings) -> Data:
    progress = settings.progress
    _check_flags(earlier, settings)
    data = load_opened(OpenDataset.open(dataset, settings, Findings()), progress, earlier.decoding)
    if data.decoding != earlier.decoding:
        raise InputError(f"{earlier.folder} was trained on colour images, and these are grey. Convert them to RGB.")
    if new := [name for name in data.classes if name not in earlier.classes]:
        progress.say(f"New since {earlier.folder}: {listed(new)}.")
    if gone := [name for name in earlier.classes if name not in data.classes]:
        progress.warn(f"{data.name} has no images of {listed(gone)}, so the new model won't know those classes.")
    validated = SplitRecord.read(earlier.folder).hashes.validated

    def overlap(images: Images) -> Overlap:
        return overlap_with_run(earlier, images, data.classes, not settings.ignore_copies, progress)

    def is_learned(images: Images) -> Mask:
        return overlap(images).learned & ~has_hash(images, validated)

    known, suspects = overlap(data.test)
    if known.all():
        raise InputError(f"{earlier.folder} has learned from all {len(known):,} test images. Add new ones.")
    if known.any():
        progress.warn(f"{earlier.folder} has learned from {known.sum():,} test image(s), which won't be scored.")
    return replace(
        data,
        validation=(data.validation and data.validation[~is_learned(data.validation)]) or None,
        test=data.test[~known],
        suspects=(data.suspects | suspects)[~known],
        left_out=data.left_out + data.test[known],
        relearned=is_learned(data.train),
    )


def inherited_record(earlier: TrainRecord, classes: Sequence[str]) -> SplitRecord:
    """Return the earlier run's split record, with labels among the new `classes`."""
    record = SplitRecord.read(earlier.folder)
    if not record.tensors:
        return record
    indices = np.r_[indices_among(earlier.classes, classes), len(classes)]  # it may itself have inherited some
    return replace(record, tensors=record.tensors | {"seen_labels": indices[record.tensors["seen_labels"]]})


def _check_flags(earlier: TrainRecord, settings: TrainSettings) -> None:
    if not earlier.has_split_record:
        raise InputError(f"{earlier.folder} doesn't record its training images, so a new test could be on them.")
    width = earlier.architecture.get("width") or settings.network.width
    stored = {"image_size": earlier.decoding.side, "fit": earlier.decoding.fit, "width": width}
    for name, value in stored.items():
        if getattr(settings, name) not in (None, value):
            raise InputError(f"--{name.replace('_', '-')} is {value} in {earlier.folder}, and can't change. Drop it.")
