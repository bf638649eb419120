"""Data from Python: a torch or Hugging Face Dataset, a list of pairs, or arrays."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader, IterableDataset, Subset

from faa.data.columns import Columns, Row
from faa.data.decoding import Decoding
from faa.data.findings import Findings
from faa.data.headings import place_of
from faa.data.image_files import Size
from faa.data.images import SPLITS, Images, Source, Split
from faa.data.items import frame_of, parts_of
from faa.data.labels import check_spellings, class_name
from faa.data.settings import LayoutSettings
from faa.data.signatures import signatures_of, thumbnail_of
from faa.data.table_files import Table
from faa.errors import InputError
from faa.progress import Progress

_SAMPLE = 64


@dataclass(frozen=True)
class Pairs:
    """Images and labels, each in a sequence of its own."""

    images: Sequence[Any]
    labels: Sequence[Any]
    classes: Sequence[str] = ()
    groups: Sequence[Any] | None = None

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, row: int) -> tuple[Any, Any]:
        return self.images[row], self.labels[row]


@dataclass(frozen=True)
class InMemory:
    dataset: Any  # as given, with what it knows of its classes
    items: Sequence[Any]
    split: Split
    groups: Sequence[Any] | None
    layout: LayoutSettings
    findings: Findings

    @classmethod
    def of(cls, dataset: Any, split: Split, groups: Any, layout: LayoutSettings, findings: Findings) -> Self:
        if isinstance(dataset, DataLoader):
            raise InputError("Pass the Dataset itself, such as loader.dataset, and not a DataLoader.")
        if layout.only or layout.group_by:
            raise InputError("only= and group_by= go by the names of files. For a Dataset, pass a Subset, or groups=.")
        items = _items_of(dataset)
        if groups is None and isinstance(dataset, Pairs):
            groups = dataset.groups
        if groups is not None and len(groups) != len(items):
            raise InputError(f"groups has {len(groups):,} entries for {len(items):,} images. Give one for each.")
        return cls(dataset, items, split, groups, layout, findings)

    def sizes(self) -> list[Size]:
        sizes = []
        for row in range(0, len(self.items), len(self.items) // _SAMPLE + 1):
            with self._reading(row) as item:
                frame = frame_of(parts_of(item, self.layout)[0], Decoding(side=1024))
            sizes.append(frame.size if isinstance(frame, Image.Image) else (frame.shape[1], frame.shape[0]))
        return sizes

    def read(self, decoding: Decoding, known: Sequence[str], progress: Progress) -> Source:
        """Unlike in a folder, grey images keep one channel, as their owner's model expects."""
        count = len(self.items)
        pixels = np.empty((count, decoding.channels, decoding.side, decoding.side), np.uint8)
        thumbnails = []
        cells = []
        all_grey = True
        with progress.stage("Reading images", count) as advance:
            for row in range(count):
                with self._reading(row) as item:
                    image, fields = parts_of(item, self.layout)
                    frame = frame_of(image, decoding)
                pixels[row] = decoding.pixels(frame)
                thumbnails.append(thumbnail_of(frame))
                cells.append(fields)
                all_grey &= frame.mode == "L" if isinstance(frame, Image.Image) else frame.shape[2] == 1
                advance(1)
        if all_grey and not known:
            pixels = pixels[:, :1]
            decoding = replace(decoding, channels=1)

        rows, label_field = self._rows(cells)
        if self.split != "train" and {row.label for row in rows} == {"-1"}:  # Hugging Face's mark for that
            self.findings.note(f"Left out, as images with no labels: the {self.split} split.")
            return Source((), {}, decoding)
        names = getattr(self.dataset, "classes", ()) if decoding.legacy else _class_names(self.dataset, label_field)
        classes, labels = _indexed([row.label for row in rows], [class_name(str(name)) for name in names], known)
        check_spellings(classes, self.findings)
        groups = [row.group for row in rows] if self.groups is None else list(map(_group_text, self.groups))
        prefix = "item" if self.split == "train" else f"{self.split} item"
        images = Images(
            pixels,
            labels,
            np.array([f"{prefix} {row}" for row in range(count)], object),
            np.array(groups, object) if any(groups) else None,
            signatures_of(thumbnails),
        )
        sides = np.array([row.split or self.split for row in rows])
        return Source(classes, {split: images[sides == split] for split in SPLITS if split in sides}, decoding)

    def _rows(self, cells: list[dict[str, str]]) -> tuple[list[Row], str]:
        """The items' fields are read as a table's columns are. Also returns the label's heading."""
        fields = list(cells[0])
        named = self.layout.headings if isinstance(self.items[0], Mapping) else {}
        named["path"] = "#"
        if self.groups is not None:
            named["group"] = ""
        layout = LayoutSettings(columns=named)
        rows = {row: ["#", *(found.get(field, "") for field in fields)] for row, found in enumerate(cells)}
        columns = Columns(Table("the Dataset", ["#", *fields], rows), layout, hidden=("path",))
        place = place_of("label", fields, layout)
        return columns.rows(self.findings), "" if place is None else fields[place]

    @contextmanager
    def _reading(self, row: int) -> Iterator[Any]:
        try:
            yield self.items[row]
        except (TypeError, ValueError, KeyError, IndexError, OSError) as error:
            raise InputError(
                f"Item {row} of the Dataset: {error}. Each must be (image, label) or a dict of those, the image a PIL "
                "image, or an array or tensor of integers or of floats from 0 to 1 that has not been normalised."
            ) from error


def _items_of(dataset: Any) -> Sequence[Any]:
    if isinstance(dataset, tuple | list) and len(dataset) == 2 and _are_columns(*dataset):
        dataset = Pairs(*(list(part) if hasattr(part, "iloc") else part for part in dataset))  # pandas indexes by name
    if isinstance(dataset, Pairs) and len(dataset.images) != len(dataset.labels):
        raise InputError(f"There are {len(dataset.images):,} images but {len(dataset.labels):,} labels.")
    if hasattr(dataset, "to_csv") and hasattr(dataset, "iloc"):
        dataset = dataset.to_dict("records")  # a DataFrame's rows
    indexable = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
    if isinstance(dataset, IterableDataset) or (isinstance(dataset, Iterable) and not indexable):
        dataset = list(dataset)
    elif not indexable:
        raise InputError(f"A {type(dataset).__name__} is not a data set. Give a name, a path, a Dataset or arrays.")
    if not len(dataset):
        raise InputError("The Dataset is empty.")
    return dataset


def _are_columns(first: Any, second: Any) -> bool:
    """Rather than two items."""
    return not any(isinstance(part, Mapping | tuple) for part in (first, second))


def _group_text(group: Any) -> str:
    value = group.item() if hasattr(group, "item") else group
    return "" if value is None or value != value else str(value)  # the second is NaN


def _class_names(dataset: Any, label_field: str) -> Sequence[Any]:
    """In the order of their indices, where torchvision, Hugging Face and MedMNIST keep them."""
    if isinstance(dataset, Subset) and not hasattr(dataset, "classes"):
        return _class_names(dataset.dataset, label_field)
    if isinstance(dataset, ConcatDataset) and not hasattr(dataset, "classes"):
        named = {tuple(names) for part in dataset.datasets if len(names := _class_names(part, label_field))}
        if len(named) > 1:
            raise InputError("The parts of the ConcatDataset number different classes. Give them all the same ones.")
        return named.pop() if named else ()
    if isinstance(features := getattr(dataset, "features", None), Mapping):
        return getattr(features.get(label_field), "names", ())
    if isinstance(info := getattr(dataset, "info", None), Mapping) and isinstance(info.get("label"), Mapping):
        return list(info["label"].values())
    names = getattr(dataset, "classes", ())
    transform = getattr(dataset, "target_transform", None)
    if transform and any(
        parts_of((None, transform(i)), LayoutSettings())[1]["label"] != str(i) for i in range(len(names))
    ):
        return ()  # the labels are no longer those classes
    return names


def _indexed(labels: list[str], names: list[str], known: Sequence[str]) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the classes, and each label's place among them. Bare numbers mean the `known` classes, if any."""
    if not all(re.fullmatch(r"-?[1-9]\d*|0", label) for label in labels):
        classes, places = np.unique(np.array(labels, object), return_inverse=True)
        return tuple(classes), places
    numbers = np.array(labels).astype(np.int64)
    values = tuple(map(str, np.unique(numbers)))
    is_numbering = all(map(str.isdecimal, known)) and list(known) == sorted(known, key=int)
    for candidates in (names, () if is_numbering else known):
        if numbers.min() >= 0 and numbers.max() < len(candidates):
            return tuple(candidates), numbers
    if names and numbers.min() < 0:
        raise InputError(f"Item {numbers.argmin()} of the Dataset has the label {numbers.min()}. Leave such items out.")
    return values, np.searchsorted(np.unique(numbers), numbers)
