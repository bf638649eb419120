"""From whatever is given as a data set to its readers' records, and from those to one decoded source."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import platformdirs

from faa.data.decode.decoding import Decoding, Sides, typical_side
from faa.data.decode.source import Source, decode, sizes_of
from faa.data.findings import Findings, listed
from faa.data.images import SPLITS, Split
from faa.data.labels import check_relabel, check_spellings, reindexed
from faa.data.readers.arrays import paired, read_npz
from faa.data.readers.dataset import read_dataset
from faa.data.readers.layouts import read_path
from faa.data.readers.named import NAMES, read_named
from faa.data.readers.records import Listing, Request
from faa.data.readers.walking import holds_classes
from faa.data.readers.words import SPLIT_WORDS
from faa.data.settings import DEFAULT_FIT, DatasetLike, DataSettings
from faa.errors import InputError
from faa.progress import Progress
from faa.storage import is_among


def path_of(dataset: DatasetLike) -> Path | None:
    """Return the data set's path, or None for a name or for data from Python."""
    return Path(dataset) if isinstance(dataset, str | os.PathLike) and dataset not in NAMES else None


def name_of(dataset: DatasetLike) -> str:
    if path := path_of(dataset):
        return path.stem if path.is_file() else Path(os.path.realpath(path)).name
    return dataset if isinstance(dataset, str) else type(dataset).__name__.lower()


@dataclass(frozen=True)
class OpenDataset:
    """A data set that has been listed and checked. It can be decoded at any size, any number of times."""

    name: str
    listings: list[Listing]  # the first has the training images
    settings: DataSettings
    findings: Findings
    known: Sequence[str]

    @classmethod
    def open(cls, dataset: DatasetLike, settings: DataSettings, findings: Findings, known: Sequence[str] = ()) -> Self:
        """`known` are the classes of the model that the images are for, if it exists already."""
        parts = parts_by_split(dataset, findings)
        given: dict[Split, DatasetLike] = {"validation": settings.validation, "test": settings.test}
        parts |= {split: part for split, part in given.items() if part is not None}
        request = Request(settings, findings, known)
        listings = [_listing(parts[split], split, settings, request) for split in SPLITS if split in parts]
        opened = cls(name_of(dataset), listings, settings, findings, known)
        if all(listing.location for listing in listings):  # whose labels are known before any image is decoded
            opened._check({record.label for listing in listings for record in listing.records})
        return opened

    @property
    def location(self) -> Path | None:
        return self.listings[0].location

    @property
    def published(self) -> bool:
        return len(self.listings) == 1 and self.listings[0].published

    @cached_property
    def own_side(self) -> int:
        return typical_side(sizes_of(self.listings[0]), self.settings.fit or DEFAULT_FIT)

    def decoding(self, sides: Sides) -> Decoding:
        """Choose the decoding. With no `image_size`, images keep their typical size as far as `sides` allows."""
        side = self.settings.image_size or sides.nearest_to(self.own_side)
        return Decoding(side=side, fit=self.settings.fit or DEFAULT_FIT)

    def read(self, decoding: Decoding, progress: Progress) -> Source:
        source = decode(self.listings[0], decoding, self.known, progress)
        for listing in self.listings[1:]:
            source = _merged(source, decode(listing, source.decoding, self.known or source.classes, progress))
        self._check(set(source.classes))
        return _relabelled(source, self.settings.new_labels) if self.settings.new_labels else source

    def has_a_class_among(self, classes: Sequence[str]) -> bool:
        """Whether it may have one of `classes`. Only the labels of files are known before decoding."""
        new_labels = self.settings.new_labels
        labels = (new_labels.get(record.label, record.label) for record in self.listings[0].records)
        return not self.location or not set(classes).isdisjoint(labels)

    def reads(self, file: Path) -> bool:
        """Whether `file` is the data set's table, one of its images, or a table in its folder."""
        if not (self.location and file.exists()):
            return False
        listing = self.listings[0]
        is_inside = self.location.is_dir() and file.resolve().is_relative_to(self.location.resolve())
        images = (listing.folder / record.name for record in listing.records if record.name.endswith(file.name))
        return (is_inside and file.suffix.lower() == ".csv") or is_among(file, [self.location, *images])

    def _check(self, labels: set[str]) -> None:
        if not self.known:  # new images need not have every class
            check_relabel(labels, self.settings)
        check_spellings(labels, self.settings, self.findings)


def parts_by_split(dataset: DatasetLike, findings: Findings) -> dict[Split, DatasetLike]:
    if (path := path_of(dataset)) and path.suffix.lower() == ".npz" and path.is_file():
        return dict(paired(read_npz(path), str(path), findings).items())
    if not isinstance(dataset, Mapping):
        return {"train": dataset}
    parts = {SPLIT_WORDS[key]: part for key, part in dataset.items() if key in SPLIT_WORDS}
    if not parts:
        return dict(paired(dataset, "the dict", findings).items())
    if others := [str(key) for key in dataset if key not in SPLIT_WORDS]:
        findings.note(f"Left out, as not a train, validation or test split: {listed(others)}.")
    return parts


def _listing(part: DatasetLike, split: Split, settings: DataSettings, request: Request) -> Listing:
    groups = settings.groups if split == "train" else None
    if not isinstance(part, str | os.PathLike):
        return read_dataset(part, split, groups, request)
    if groups is not None:
        raise InputError(
            "groups= is for a Dataset or arrays. For files, pass group_by=, or a table with a group column."
        )
    data_dir = Path(settings.data_dir or os.environ.get("FAA_DATA") or platformdirs.user_cache_dir("faa"))
    is_named = not path_of(part)
    path = data_dir.expanduser() / part if is_named else Path(part)
    if is_named and not holds_classes(path):
        return read_named(str(part), path.parent)
    if part == "" or not (os.path.isdir(path) or os.path.isfile(path)):
        raise InputError(f"--dataset {part} is not a folder or a file. Give one, or one of {', '.join(NAMES)}.")
    listing = read_path(path, request)
    if split != "train":
        return replace(listing, records=[record._replace(split=split) for record in listing.records])
    return replace(listing, published=is_named and any(record.split == "test" for record in listing.records))


def _merged(first: Source, second: Source) -> Source:
    if both := sorted(first.splits.keys() & second.splits.keys()):
        raise InputError(
            f"The data set has a {both[0]} split of its own. Give its training part alone, or no {both[0]}=."
        )
    classes = (*first.classes, *(name for name in second.classes if name not in first.classes))
    splits = {split: reindexed(images, second.classes, classes) for split, images in second.splits.items()}
    return replace(first, classes=classes, splits=first.splits | splits, broken=first.broken | second.broken)


def _relabelled(source: Source, new_labels: Mapping[str, str]) -> Source:
    """Rename classes. Those that were sorted by name stay so, as if their folders had been renamed."""
    names = [new_labels.get(name, name) for name in source.classes]
    classes = [name for name in dict.fromkeys(names) if name]
    if list(source.classes) == sorted(source.classes):
        classes.sort()
    splits = {split: reindexed(images, names, classes) for split, images in source.splits.items()}
    kept = {split: images[images.labels >= 0] for split, images in splits.items() if (images.labels >= 0).any()}
    return replace(source, classes=tuple(classes), splits=kept)
