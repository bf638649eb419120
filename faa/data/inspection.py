"""`faa inspect`: what is in a data set, what faa will do with it, and what is wrong."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from faa.data.checks import check_classes
from faa.data.copies import Copies
from faa.data.decoding import Decoding, Pixels, Sides
from faa.data.files import Files
from faa.data.findings import Findings
from faa.data.image_files import Broken, read_in_parallel, report_broken
from faa.data.images import Images, Source, Split
from faa.data.loading import THUMBNAILS, Data, copies_in, prepare
from faa.data.settings import DatasetLike, DataSettings
from faa.data.sources import OpenDataset
from faa.data.splits import even_subset, thin
from faa.errors import InputError
from faa.progress import Progress

_SHEET_SIDES = Sides(1, 128)  # as `faa train` has them
_SHEET_COLUMNS = 10
_SHEET_CLASSES = 20
_SHEET_COPIES = 6


class Copy(NamedTuple):
    name: str
    split: Split
    label: str
    row: int  # in its split


class Strip(NamedTuple):
    """A row of the contact sheet."""

    title: str
    images: list[Pixels]
    captions: list[str]


@dataclass(frozen=True)
class Inspection:
    name: str
    classes: tuple[str, ...]
    counts: dict[Split, list[int]]  # of readable images, in the splits that the data set comes with
    sizes: dict[str, list[int]]  # width and height of the smallest, the median and the largest image
    elongation: float  # of the longest image: its long side over its short one
    groups: int
    broken: dict[str, str]
    duplicates: list[list[Copy]]  # copies and near copies; those with several labels first, and then by size
    decoding: Decoding  # for training
    data: Data | None  # None if something stops the other commands
    stops: list[str]
    notes: list[str]
    sheet: list[Strip]

    def record(self) -> dict[str, Any]:
        plain = ("classes", "counts", "sizes", "groups", "stops", "notes")
        return {name: getattr(self, name) for name in plain} | {
            "decoding": vars(self.decoding),
            "broken": [{"path": path, "reason": reason} for path, reason in self.broken.items()],
            "duplicates": [
                [{"name": copy.name, "split": copy.split, "label": copy.label} for copy in copies]
                for copies in self.duplicates
            ],
        }


def examine(dataset: DatasetLike, settings: DataSettings, progress: Progress) -> Inspection:
    findings = Findings(tolerated=("groups", "masks"))
    opened = OpenDataset.of(dataset, settings, findings)
    source = opened.read(opened.decoding(THUMBNAILS), progress)
    if "train" not in source.splits:
        report_broken(source.broken, False, progress)
    if not source.broken:
        check_classes(opened.name, source)
    copies = copies_in(source)
    data = None
    if not findings.doubts:
        try:
            data = prepare(opened, source, None if source.published else copies, progress)
        except InputError as error:
            findings.doubts.append(str(error))

    splits = dict(source.splits)
    if settings.imbalance:
        splits["train"] = splits["train"][thin(splits["train"].labels, settings.imbalance, np.random.default_rng(1))]
    sizes = _sizes(opened, source)
    duplicates = _duplicates(source, copies)
    decoding = replace(data.decoding if data else source.decoding, side=opened.decoding(_SHEET_SIDES).side)
    return Inspection(
        name=opened.name,
        classes=source.classes,
        counts={split: images.counts(len(source.classes)).tolist() for split, images in splits.items()},
        sizes={"smallest": sizes[0].tolist(), "median": sizes[len(sizes) // 2].tolist(), "largest": sizes[-1].tolist()},
        elongation=float((sizes.max(1) / sizes.min(1)).max()),
        groups=len({g for images in splits.values() if images.groups is not None for g in images.groups} - {""}),
        broken=source.broken,
        duplicates=duplicates,
        decoding=decoding,
        data=data,
        stops=findings.doubts,
        notes=findings.notes,
        sheet=_sheet(opened, source, decoding, duplicates),
    )


def _sizes(opened: OpenDataset, source: Source) -> np.ndarray:
    """Of all images, by area."""
    known = [images.signatures["size"] for images in source.splits.values() if images.signatures is not None]
    sizes = np.concatenate(known or [np.array(opened.readers[0].sizes())]).astype(np.int64)
    return sizes[np.argsort(sizes.prod(1), kind="stable")]


def _duplicates(source: Source, copies: Copies) -> list[list[Copy]]:
    places = [(split, row) for split, images in source.splits.items() for row in range(len(images))]
    families = defaultdict(list)
    for index in np.flatnonzero(np.bincount(copies.sets)[copies.sets] > 1):
        split, row = places[index]
        images = source.splits[split]
        families[copies.sets[index]].append(Copy(images.name_of(row), split, source.classes[images.labels[row]], row))
    return sorted(families.values(), key=lambda family: (len({copy.label for copy in family}) == 1, -len(family)))


def _sheet(opened: OpenDataset, source: Source, decoding: Decoding, duplicates: list[list[Copy]]) -> list[Strip]:
    def pixels(images: Images) -> list[Pixels]:
        """As training will decode them, and not from the thumbnails."""
        reader = opened.readers[0]
        if not isinstance(reader, Files) or images.names is None:
            return list(np.asarray(images.pixels))
        found = read_in_parallel(decoding.read_with_thumbnail, [str(reader.root / name) for name in images.names])
        return [result[0] for result in found if not isinstance(result, Broken)]

    train = source.splits["train"]
    strips = []
    for label in np.unique(train.labels)[:_SHEET_CLASSES]:
        members = train[train.labels == label]
        sample = members[even_subset(members.labels, _SHEET_COLUMNS, np.random.default_rng(0))]
        strips.append(Strip(source.classes[label], pixels(sample), []))
    for number, family in enumerate(duplicates[:_SHEET_COPIES], 1):
        shown = family[:: len(family) // _SHEET_COLUMNS + 1]
        images = [image for copy in shown for image in pixels(source.splits[copy.split][copy.row : copy.row + 1])]
        strips.append(Strip(f"Copies, set {number}", images, [copy.label for copy in shown]))
    return strips
