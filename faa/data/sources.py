"""From whatever is given as a data set to its decoded splits."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol, Self

import numpy as np
import platformdirs

from faa.data.arrays import paired, read_npz
from faa.data.decoding import Decoding, Sides, typical_side
from faa.data.files import Files
from faa.data.findings import Findings, listed
from faa.data.image_files import Size
from faa.data.images import Images, Source, Split
from faa.data.in_memory import InMemory
from faa.data.listing import list_files
from faa.data.named import NAMES, Named
from faa.data.settings import DEFAULT_FIT, DatasetLike, DataSettings
from faa.data.vocabulary import SPLIT_WORDS
from faa.data.walking import holds_classes
from faa.errors import InputError
from faa.progress import Progress


class Reader(Protocol):
    def sizes(self) -> list[Size]:
        """Of a sample of the training images."""

    def read(self, decoding: Decoding, known: Sequence[str], progress: Progress) -> Source:
        """`known` are the classes of a stored model, or of the part that was read before this one."""


def path_of(dataset: DatasetLike) -> Path | None:
    """None for a name, and for data from Python."""
    return Path(dataset) if isinstance(dataset, str | os.PathLike) and dataset not in NAMES else None


def name_of(dataset: DatasetLike) -> str:
    if path := path_of(dataset):
        return path.stem if path.is_file() else Path(os.path.realpath(path)).name
    return dataset if isinstance(dataset, str) else type(dataset).__name__.lower()


@dataclass(frozen=True)
class OpenDataset:
    """A data set that has been listed and checked, but not yet decoded."""

    readers: list[Reader]  # the first has the training images
    known: Sequence[str]
    is_named: bool
    name: str
    settings: DataSettings
    findings: Findings

    @classmethod
    def of(cls, dataset: DatasetLike, settings: DataSettings, findings: Findings, known: Sequence[str] = ()) -> Self:
        parts = _parts(dataset, findings)
        given: dict[Split, DatasetLike] = {"validation": settings.validation, "test": settings.test}
        parts |= {split: part for split, part in given.items() if part is not None}
        readers = [
            _reader(parts[split], split, settings, findings, known) for split in sorted(parts, key="train".__ne__)
        ]
        is_named = isinstance(dataset, str) and dataset in NAMES and len(parts) == 1
        return cls(readers, known, is_named, name_of(dataset), settings, findings)

    @property
    def location(self) -> Path | None:
        """Of the training images, if they are files."""
        return self.readers[0].dataset if isinstance(self.readers[0], Files) else None

    @cached_property
    def own_side(self) -> int:
        return typical_side(self.readers[0].sizes(), self.settings.fit or DEFAULT_FIT)

    def decoding(self, sides: Sides) -> Decoding:
        """With no `image_size`, images keep their typical size as far as `sides` allows."""
        side = self.settings.image_size or sides.nearest_to(self.own_side)
        return Decoding(side=side, fit=self.settings.fit or DEFAULT_FIT)

    def read(self, decoding: Decoding, progress: Progress) -> Source:
        source = self.readers[0].read(decoding, self.known, progress)
        for reader in self.readers[1:]:
            source = _merged(source, reader.read(source.decoding, self.known or source.classes, progress))
        return replace(source, published=source.published or (self.is_named and "test" in source.splits))


@dataclass(frozen=True)
class _Ready:
    source: Source

    def sizes(self) -> list[Size]:
        return [(self.source.decoding.side,) * 2]

    def read(self, decoding: Decoding, known: Sequence[str], progress: Progress) -> Source:
        return self.source


def _parts(dataset: DatasetLike, findings: Findings) -> dict[Split, DatasetLike]:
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


def _reader(
    part: DatasetLike, split: Split, settings: DataSettings, findings: Findings, known: Sequence[str]
) -> Reader:
    groups = settings.groups if split == "train" else None
    if isinstance(part, Source):
        return _Ready(part)
    if not isinstance(part, str | os.PathLike):
        return InMemory.of(part, split, groups, settings, findings)
    if groups is not None:
        raise InputError(
            "groups= is for a Dataset or arrays. For files, pass group_by=, or a table with a group column."
        )
    data_dir = Path(settings.data_dir or os.environ.get("FAA_DATA") or platformdirs.user_cache_dir("faa"))
    path = path_of(part) or data_dir.expanduser() / str(part)
    if not path_of(part) and not holds_classes(path):
        return Named(str(part), path.parent)
    if part == "" or not (os.path.isdir(path) or os.path.isfile(path)):
        raise InputError(f"--dataset {part} is not a folder or a file. Give one, or one of {', '.join(NAMES)}.")
    entries = list_files(path, settings, findings, known)
    return Files(path, entries if split == "train" else [entry._replace(split=split) for entry in entries])


def _merged(first: Source, second: Source) -> Source:
    if both := sorted(first.splits.keys() & second.splits.keys()):
        raise InputError(
            f"The data set has a {both[0]} split of its own. Give its training part alone, or no {both[0]}=."
        )
    classes = (*first.classes, *(name for name in second.classes if name not in first.classes))
    splits = {split: relabelled(images, second.classes, classes) for split, images in second.splits.items()}
    return replace(first, classes=classes, splits=first.splits | splits, broken=first.broken | second.broken)


def relabelled(images: Images, old: Sequence[str], new: Sequence[str]) -> Images:
    """A class that isn't among the `new` gets -1."""
    places = {name: place for place, name in enumerate(new)}
    return replace(images, labels=np.array([places.get(name, -1) for name in old], np.int64)[images.labels])
