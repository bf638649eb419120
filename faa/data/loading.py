"""From `--dataset` and the flags that go with it to training and test images."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from faa.data.checks import check_classes, check_depth, check_groups, note_copies, note_look_alikes, note_single_images
from faa.data.copies import Copies, Mask
from faa.data.decoding import Decoding, Sides
from faa.data.depth import EIGHT_BITS, levels_for
from faa.data.families import copies_among, related, with_families
from faa.data.findings import Findings, listed
from faa.data.held_out import draw_test, draw_test_by_order
from faa.data.image_files import report_broken
from faa.data.images import Images, Indices, Source, Split
from faa.data.settings import DatasetLike, DataSettings
from faa.data.sources import OpenDataset
from faa.data.splits import proportional_subset, thin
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
    left_out: Images  # of the test split, as family of training images
    test_is_drawn: bool  # the source has no test split, so we held one out
    decoding: Decoding
    own_side: int  # the typical one, before decoding
    imbalance: str | None
    subset: int | None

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
    """Decode and split a data set.

    These draws ignore `--seed`, so that every command and every seed sees the same training and test images.
    """
    findings = Findings()
    opened = OpenDataset.of(dataset, settings, findings)
    source = opened.read(opened.decoding(sides), progress)
    report_broken(source.broken, settings.skip_broken, progress)
    copies = None if source.published else copies_in(source)  # a published split stays as it is
    if copies is not None:
        note_copies(source, copies, findings)
    data = prepare(opened, source, copies, progress)
    for note in findings.notes:
        progress.warn(note)
    progress.say(data.summary())
    return data


def copies_in(source: Source) -> Copies:
    if not source.splits:
        raise InputError("None of the data set's images can be read.")
    return copies_among(list(source.splits.values()))


def prepare(opened: OpenDataset, source: Source, copies: Copies | None, progress: Progress) -> Data:
    """All of `load_data` that comes after decoding. With no `copies`, the splits are taken as they are."""
    findings = opened.findings
    check_classes(opened.name, source)
    check_groups(source)
    splits = dict(source.splits)
    if copies is not None:
        splits = dict(zip(splits, with_families(list(splits.values()), copies), strict=True))
        note_look_alikes(source, copies, findings)

    held = _held_out(opened, splits)
    decoding = _with_levels(source.decoding, splits["train"], held)
    if decoding != source.decoding:
        again = opened.read(decoding, progress).splits
        splits = {split: replace(images, pixels=again[split].pixels) for split, images in splits.items()}
    for images in splits.values():
        check_depth(images, decoding)

    train = reduced(splits["train"][~held] if held.any() else splits["train"], len(source.classes), opened.settings)
    test = splits.get("test") or splits["train"][held]
    note_single_images(source.classes, train, findings)
    leaked = np.zeros(len(test), bool) if copies is None or opened.is_named else _leaked(test, train, findings)
    validation = splits.get("validation")
    if validation and copies is not None:
        validation = _fresh(validation, train, test, findings)
    return Data(
        name=opened.name,
        classes=source.classes,
        train=train,
        validation=validation,
        test=test[~leaked],
        left_out=test[leaked],
        test_is_drawn="test" not in splits,
        decoding=decoding,
        own_side=opened.own_side,
        imbalance=opened.settings.imbalance,
        subset=opened.settings.subset,
    )


def _held_out(opened: OpenDataset, splits: dict[Split, Images]) -> Mask:
    """Which of the training split are for testing."""
    if "test" in splits:
        return np.zeros(len(splits["train"]), bool)
    if opened.is_named and not opened.location:
        return draw_test_by_order(splits["train"])
    return draw_test(splits["train"], opened.location)


def _leaked(test: Images, train: Images, findings: Findings) -> Mask:
    leaked = related(test, train)
    if leaked.all():
        raise InputError(f"All {len(test):,} test images are training images too, or near copies. Give others.")
    if leaked.any():
        findings.note(f"{leaked.sum():,} test image(s) have a copy among the training images, and won't be scored.")
    return leaked


def _fresh(validation: Images, train: Images, test: Images, findings: Findings) -> Images | None:
    known = related(validation, train) | related(validation, test)
    if known.any():
        findings.note(f"{known.sum():,} validation image(s) have a training or test image as a copy, and are left out.")
    return validation[~known] or None


def _with_levels(decoding: Decoding, images: Images, held: Mask) -> Decoding:
    """With the scale of the deep images, if any is for training."""
    if images.signatures is None:
        return decoding
    train = images.signatures[~held]
    deep = train[train["deep_channels"] > 0]
    if not len(deep):
        return decoding
    levels = levels_for(deep["extent"])
    needs_raw_values = 2 * len(deep) > len(train) and levels != EIGHT_BITS
    channels: Any = int(deep["deep_channels"].max()) if needs_raw_values else 0
    return replace(decoding, levels=levels, deep_channels=channels)


def reduced(train: Images, classes: int, settings: DataSettings) -> Images:
    if settings.imbalance:
        train = train[thin(train.labels, settings.imbalance, np.random.default_rng(1))]
    if settings.subset:
        if settings.subset < 2 * classes:
            raise InputError(f"--subset {settings.subset} is too small for {classes} classes. Allow two for each.")
        train = train[proportional_subset(train.labels, settings.subset, np.random.default_rng(2))]
    return train
