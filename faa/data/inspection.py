"""`faa inspect`: what is in a data set, what faa will do with it, and what is wrong."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from faa.data.checks import check_classes, note_look_alikes
from faa.data.decode.close_ups import decoded_again
from faa.data.decode.decoding import Decoding, Pixels, Sides
from faa.data.decode.source import Source, sizes_of
from faa.data.image_files import report_broken
from faa.data.images import Images, Split
from faa.data.loading import THUMBNAILS, Data, split_source, with_duplicates
from faa.data.opening import OpenDataset
from faa.data.split.sampling import even_subset, thin
from faa.errors import InputError
from faa.progress import Progress

_SHEET_SIDES = Sides(1, 128)  # as `faa train` has them
_SHEET_COLUMNS = 10
_SHEET_CLASSES = 20
_SHEET_SETS = 6


class Duplicate(NamedTuple):
    name: str
    split: Split  # as training has it
    label: str
    place: tuple[Split, int]  # in the source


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
    duplicates: list[list[Duplicate]]  # sets of near-duplicates; those with several labels first, and then by size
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
                [{"name": member.name, "split": member.split, "label": member.label} for member in members]
                for members in self.duplicates
            ],
        }


def examine(opened: OpenDataset, progress: Progress) -> Inspection:
    findings = opened.findings
    settings = opened.settings
    source = opened.read(opened.decoding(THUMBNAILS), progress)
    if "train" not in source.splits:
        report_broken(source.broken, False, progress)
    if not source.broken:
        check_classes(opened.name, source)
    source = with_duplicates(source, settings)
    note_look_alikes(source, findings)
    data = None
    if not (stops := findings.all_ambiguities()):
        try:
            data = split_source(opened, source, progress)
        except InputError as error:
            stops.append(str(error))

    splits = dict(source.splits)
    if settings.imbalance:
        splits["train"] = splits["train"][thin(splits["train"].labels, settings.imbalance, np.random.default_rng(1))]
    sizes = _sizes(opened, source)
    duplicates = _duplicates(source, data)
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
        stops=stops,
        notes=findings.notes,
        sheet=_sheet(source, decoding, duplicates),
    )


def _sizes(opened: OpenDataset, source: Source) -> np.ndarray:
    """Return the sizes of all images, sorted by area."""
    known = [images.phashes["size"] for images in source.splits.values() if images.phashes is not None]
    sizes = np.concatenate(known or [np.array(sizes_of(opened.listings[0]))]).astype(np.int64)
    return sizes[np.argsort(sizes.prod(1), kind="stable")]


def _duplicates(source: Source, data: Data | None) -> list[list[Duplicate]]:
    drawn = (data.test, data.left_out) if data and data.test_is_drawn else ()
    tested = {images.name_of(row) for images in drawn for row in range(len(images))}
    sizes = np.bincount(np.concatenate([np.asarray(images.duplicates) for images in source.splits.values()]))
    sets = defaultdict(list)
    for split, images in source.splits.items():
        assert images.duplicates is not None
        for row in np.flatnonzero(sizes[images.duplicates] > 1).tolist():
            name = images.name_of(row)
            label = source.classes[images.labels[row]]
            sets[images.duplicates[row]].append(
                Duplicate(name, "test" if name in tested else split, label, (split, row))
            )
    return sorted(sets.values(), key=lambda members: (len({member.label for member in members}) == 1, -len(members)))


def _sheet(source: Source, decoding: Decoding, duplicates: list[list[Duplicate]]) -> list[Strip]:
    def pixels(images: Images) -> list[Pixels]:
        """Decode as training will, and not from the thumbnails."""
        return list(np.asarray(decoded_again(images, decoding).pixels))

    train = source.splits["train"]
    strips = []
    for label in np.unique(train.labels)[:_SHEET_CLASSES]:
        of_class = train[train.labels == label]
        sample = of_class[even_subset(of_class.labels, _SHEET_COLUMNS, np.random.default_rng(0))]
        strips.append(Strip(source.classes[label], pixels(sample), []))
    for number, members in enumerate(duplicates[:_SHEET_SETS], 1):
        shown = members[:: len(members) // _SHEET_COLUMNS + 1]
        places = (member.place for member in shown)
        images = [image for split, row in places for image in pixels(source.splits[split][row : row + 1])]
        strips.append(Strip(f"Duplicates, set {number}", images, [member.label for member in shown]))
    return strips
