"""From `--dataset` and the flags that go with it to training and test images."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from faa.data.copies import Copies
from faa.data.decoding import Decoding, Sides
from faa.data.depth import EIGHT_BITS, levels_for
from faa.data.families import copies_among, related, with_families
from faa.data.findings import Findings, listed
from faa.data.held_out import draw_test, draw_test_by_order
from faa.data.image_files import report_broken
from faa.data.images import Images, Indices, Source, Split
from faa.data.settings import DatasetLike, DataSettings
from faa.data.sources import OpenDataset, name_of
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
    settings: DataSettings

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
            "imbalance": self.settings.imbalance,
            "subset": self.settings.subset,
        }

    def summary(self) -> str:
        low, high = self.counts.min(), self.counts.max()
        name = f"{self.name} ({self.settings.imbalance})" if self.settings.imbalance else self.name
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
    source = opened.read(opened.decoding(settings, sides), progress)
    report_broken(source.broken, settings.skip_broken, progress)
    copies = None if source.published else copies_in(source)  # a published split stays as it is
    if copies is not None:
        _note_copies(source, copies, findings)
    data = prepare(dataset, opened, source, copies, settings, findings, progress)
    for note in findings.notes:
        progress.warn(note)
    progress.say(data.summary())
    return data


def copies_in(source: Source) -> Copies:
    if not source.splits:
        raise InputError("None of the data set's images can be read.")
    return copies_among(list(source.splits.values()))


def prepare(
    dataset: DatasetLike,
    opened: OpenDataset,
    source: Source,
    copies: Copies | None,
    settings: DataSettings,
    findings: Findings,
    progress: Progress,
) -> Data:
    """All of `load_data` that comes after decoding."""
    check_classes(name_of(dataset), source)
    _check_groups(source)
    splits = dict(source.splits)
    if copies is not None:
        splits = dict(zip(splits, with_families(list(splits.values()), copies), strict=True))
        _note_look_alikes(source, copies, findings)

    held = None
    if "test" not in splits:
        by_order = opened.is_named and not opened.location
        held = draw_test_by_order(splits["train"]) if by_order else draw_test(splits["train"], opened.location)
    decoding = _with_levels(source.decoding, splits["train"] if held is None else splits["train"][~held])
    if decoding != source.decoding:
        again = opened.read(decoding, progress).splits
        splits = {split: replace(images, pixels=again[split].pixels) for split, images in splits.items()}
    for images in splits.values():
        check_depth(images, decoding)

    train, test = (splits["train"], splits["test"]) if held is None else (splits["train"][~held], splits["train"][held])
    train, validation = reduced(train, len(source.classes), settings), splits.get("validation")
    leaked = np.zeros(len(test), bool) if source.published or opened.is_named else related(test, train)
    if leaked.all():
        raise InputError(f"All {len(test):,} test images are training images too, or near copies. Give others.")
    if leaked.any():
        findings.note(f"{leaked.sum():,} test image(s) have a copy among the training images, and won't be scored.")
    if validation and copies is not None and (known := related(validation, train) | related(validation, test)).any():
        findings.note(f"{known.sum():,} validation image(s) have a training or test image as a copy, and are left out.")
        validation = validation[~known] or None

    data = Data(
        name_of(dataset),
        source.classes,
        train,
        validation,
        test[~leaked],
        test[leaked],
        held is not None,
        decoding,
        settings,
    )
    if single := _names(data.classes, data.counts == 1):
        findings.note(f"Only one training image of: {single}. It stays in training, and is never held out.")
    return data


def check_depth(images: Images, decoding: Decoding) -> None:
    if images.signatures is None:
        return
    for row in np.flatnonzero(images.signatures["deep_channels"]).tolist():
        low, *_, high = images.signatures["extent"][row]
        if objection := decoding.objection_to(low, high):
            raise InputError(f"{images.name_of(row)}: {objection}.")


def _with_levels(decoding: Decoding, train: Images) -> Decoding:
    if train.signatures is None or not len(deep := train.signatures[train.signatures["deep_channels"] > 0]):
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


def check_classes(name: str, source: Source) -> None:
    if "train" not in source.splits:
        raise InputError(f"{name} has no training images, only {listed(source.splits)}. Name the training split train.")
    counts = source.splits["train"].counts(len(source.classes))
    if np.count_nonzero(counts) < 2:
        raise InputError(
            f"{name} has training images of one class, {_names(source.classes, counts > 0)}, and needs two or more. "
            "Give a folder with a sub-folder for each class, or a CSV file of labels."
        )
    if empty := _names(source.classes, counts == 0):
        raise InputError(f"These classes have no training images: {empty}. Add some, or rename or remove the classes.")


def _check_groups(source: Source) -> None:
    homes: dict[str, tuple[Split, str]] = {}
    for split, images in source.splits.items():
        for row, group in enumerate(() if images.groups is None else images.groups):
            home, member = homes.setdefault(group, (split, images.name_of(row)))
            if group and home != split:
                raise InputError(
                    f"The group {group} is in {home} ({member}) and in {split} ({images.name_of(row)}). "
                    "Keep each group in one split, or give no splits and let faa draw them."
                )


def _note_copies(source: Source, copies: Copies, findings: Findings) -> None:
    labels = np.concatenate([images.labels for images in source.splits.values()])
    if not (extra := len(labels) - len(np.unique(copies.sets))):
        return
    note = f"{extra:,} image(s) are copies or near copies of others, and no split that faa draws parts them."
    sets, _ = np.unique(np.stack([copies.sets, labels]), axis=1)
    if disputed := np.count_nonzero(np.bincount(sets) > 1):
        note += f" {disputed:,} set(s) of them have different labels, which `faa inspect` lists."
    findings.note(note)


def _note_look_alikes(source: Source, copies: Copies, findings: Findings) -> None:
    ungrouped = all(images.groups is None for images in source.splits.values())
    if ungrouped and copies.look_alikes.any():
        findings.note(
            f"{copies.look_alikes.sum():,} images look so alike that only the closest count as copies. If some show "
            "one object or video, say which with --group-by or a group column."
        )


def _names(classes: tuple[str, ...], chosen: np.ndarray) -> str:
    return listed(classes[index] for index in np.flatnonzero(chosen))
