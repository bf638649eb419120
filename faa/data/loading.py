"""From `--dataset` and the flags that go with it to training, validation and test images."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from faa.data.checks import (
    check_classes,
    check_depth,
    check_groups,
    describe_clipping,
    note_duplicates,
    note_single_images,
)
from faa.data.decode.decoding import Decoding, Sides
from faa.data.decode.depth import EIGHT_BITS, window_for
from faa.data.decode.source import Source
from faa.data.duplicates.clusters import with_clusters
from faa.data.duplicates.overlap import Overlap, overlap
from faa.data.findings import Findings, listed
from faa.data.image_files import report_broken
from faa.data.images import Images, Indices, Mask
from faa.data.opening import OpenDataset
from faa.data.settings import DatasetLike, DataSettings
from faa.data.shortcuts import describe_shortcuts
from faa.data.split.draw import draw_test, draw_test_by_order
from faa.data.split.sampling import kept_for_training
from faa.errors import InputError
from faa.progress import Progress

THUMBNAILS = Sides(1, 32)  # enough for a search


@dataclass(frozen=True)
class Data:
    name: str
    classes: tuple[str, ...]
    train: Images
    validation: Images | None
    test: Images
    suspects: Mask  # among the test images: those that look like a training image
    left_out: Images  # of the test split: the same photos as training images, or from their groups
    unused: Images | None  # left out by `imbalance` and `subset`; not listed for a published data set
    test_is_drawn: bool  # the source has no test split, so we held one out
    decoding: Decoding
    imbalance: str | None
    subset: int | None
    shortcuts: str | None
    relearned: Mask | None = None  # among the training images: those that an earlier run has learned from

    @property
    def counts(self) -> Indices:
        return self.train.counts(len(self.classes))

    @property
    def image_size(self) -> int:
        return self.decoding.side

    def record(self) -> dict[str, Any]:
        """What identifies the training images, wherever they are stored."""
        return {
            "name": self.name,
            "fingerprint": self.train.fingerprint(),
            "images": len(self.train),
            "image_size": self.image_size,
            "imbalance": self.imbalance,
            "subset": self.subset,
        }

    def summary(self) -> str:
        if targets := self.train.targets:
            classes = f": {listed(self.classes, 20)}" if targets.is_dense else ""
            return f"{self.name}: {len(self.train):,} images at {self.image_size} px, with {targets.kind}{classes}."
        low = self.counts.min()
        high = self.counts.max()
        name = f"{self.name} ({self.imbalance})" if self.imbalance else self.name
        each = f"{low:,} to {high:,}" if low < high else f"{high:,}"
        validation = f"{len(self.validation):,} for validation, " if self.validation else ""
        test = "held out for testing" if self.test_is_drawn else "test images"
        return (
            f"{name}: {len(self.train):,} training images at {self.image_size} px in {len(self.classes)} classes "
            f"({each} each), {validation}and {len(self.test):,} {test}. Classes: {listed(self.classes, 20)}."
        )


def load_data(dataset: DatasetLike, settings: DataSettings, progress: Progress, sides: Sides = THUMBNAILS) -> Data:
    return load_opened(OpenDataset.open(dataset, settings, Findings()), progress, sides)


def load_opened(opened: OpenDataset, progress: Progress, sides: Sides | Decoding) -> Data:
    """Decode and split a data set. A `Decoding` is that of a model which exists already, and is kept as it is.

    These draws ignore `--seed`, so that every command and every seed sees the same training and test images.
    """
    is_given = isinstance(sides, Decoding)
    source = read_whole(opened, sides if isinstance(sides, Decoding) else opened.decoding(sides), progress)
    data = split_source(opened, source, progress, fits_window=not is_given)
    for note in opened.findings.notes:
        progress.warn(note)
    progress.say(data.summary())
    return data


def read_whole(opened: OpenDataset, decoding: Decoding, progress: Progress) -> Source:
    source = opened.read(decoding, progress)
    report_broken(source.broken, opened.settings.skip_broken, progress)
    if not opened.published:
        source = with_duplicates(source, opened.settings)
        note_duplicates(source, opened.findings)
    return source


def with_duplicates(source: Source, settings: DataSettings) -> Source:
    if not source.splits:
        raise InputError("None of the data set's images can be read.")
    parts = with_clusters(list(source.splits.values()), settings.ignore_copies)
    return replace(source, splits=dict(zip(source.splits, parts, strict=True)))


def split_source(opened: OpenDataset, source: Source, progress: Progress, fits_window: bool = True) -> Data:
    """Make the one split that every command uses. A published data set is taken as it is."""
    findings = opened.findings
    check_classes(opened.name, source)
    check_groups(source)
    held = _held_out(opened, source)
    source = with_window(opened, source, held, progress) if fits_window else source
    for images in source.splits.values():
        check_depth(images, source.decoding)
        if clipped := describe_clipping(images, source.decoding):
            findings.note(clipped)
    decoding = source.decoding
    whole = source.splits["train"]
    test = source.splits.get("test") or whole[held]
    available = _in_order(whole[~held] if held.any() else whole, opened)
    kept = kept_for_training(available.labels, len(source.classes), opened.settings)
    train = available if kept.all() else available[kept]
    note_single_images(source.classes, train, findings)

    learned = suspects = np.zeros(len(test), bool)
    validation = source.splits.get("validation")
    if not opened.published:
        learned, suspects = _noted(overlap(test, train, decoding), findings)
        validation = validation and _fresh(_in_order(validation, opened), train, test, decoding, findings)
    if shortcuts := describe_shortcuts(train, source.classes):
        findings.note(shortcuts)
    return Data(
        name=opened.name,
        classes=source.classes,
        train=train,
        validation=validation,
        test=test[~learned],
        suspects=suspects[~learned],
        left_out=test[learned],
        unused=None if opened.published else available[~kept],
        test_is_drawn="test" not in source.splits,
        decoding=decoding,
        imbalance=opened.settings.imbalance,
        subset=opened.settings.subset,
        shortcuts=shortcuts,
    )


def _held_out(opened: OpenDataset, source: Source) -> Mask:
    train = source.splits["train"]
    if "test" in source.splits:
        return np.zeros(len(train), bool)
    return (
        draw_test_by_order(train) if opened.published else draw_test(train, opened.location, opened.settings.new_labels)
    )


def _in_order(images: Images, opened: OpenDataset) -> Images:
    """Sort files by their pixels, so that their names don't affect a training."""
    if not opened.location or opened.published:
        return images
    assert images.phashes is not None
    return images[np.lexsort((images.phashes["key"], images.labels))]


def _noted(found: Overlap, findings: Findings) -> Overlap:
    learned, suspects = found
    if learned.all():
        raise InputError(f"All {len(learned):,} test images are the same photos as training images. Give others.")
    if learned.any():
        findings.note(f"{learned.sum():,} test image(s) are the same photos as training images, and won't be scored.")
    if suspects.any():
        findings.note(f"{suspects.sum():,} test image(s) look like training images. They are scored all the same.")
    return found


def _fresh(validation: Images, train: Images, test: Images, decoding: Decoding, findings: Findings) -> Images | None:
    known = overlap(validation, train, decoding).learned | overlap(validation, test, decoding).learned
    if known.any():
        findings.note(f"{known.sum():,} validation image(s) are training or test photos too, and are left out.")
    return validation[~known] or None


def with_window(opened: OpenDataset, source: Source, held: Mask, progress: Progress) -> Source:
    """Decode again with the training images' intensity window, if any of them has over 8 bits."""
    phashes = source.splits["train"].phashes
    if phashes is not None and len(deep := np.flatnonzero((phashes["deep_channels"] > 0) & ~held)):
        levels = window_for(phashes["extent"][deep])
        needs_raw_values = 2 * len(deep) > (~held).sum() and levels != EIGHT_BITS
        channels: Any = int(phashes["deep_channels"][deep].max()) if needs_raw_values else 0
        again = opened.read(replace(source.decoding, levels=levels, deep_channels=channels), progress)
        splits = {split: replace(images, pixels=again.splits[split].pixels) for split, images in source.splits.items()}
        source = replace(again, splits=splits)
    return source
