"""From a list of labelled files, as a folder or a manifest gives it, to decoded splits."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from faa.data.cache import read_through_cache
from faa.data.decoding import Sides, sample_sizes
from faa.data.images import Images, Source
from faa.errors import InputError
from faa.progress import Progress

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class Entry(NamedTuple):
    name: str  # the file's path, from the data set's folder
    label: str
    split: str
    group: str = ""


def read_files(dataset: Path, entries: Sequence[Entry], sides: Sides, progress: Progress) -> Source:
    """`dataset` is the folder, or the manifest in it."""
    classes = _classes(dataset, entries)
    root = dataset if dataset.is_dir() else dataset.parent
    names, labels, splits, groups = (np.array(column, dtype=object) for column in zip(*entries, strict=True))
    absolute = root.resolve()
    paths = np.array([str(absolute / name) for name in names], dtype=object)
    side = sides.typical(sample_sizes(paths[splits == "train"].tolist(), 256))
    with progress.stage("Reading images", len(paths)) as advance:
        pixels, sizes, broken = read_through_cache(dataset, paths.tolist(), side, advance)
    images = Images(pixels, np.searchsorted(np.array(classes, object), labels), names, groups if any(groups) else None)
    whole = ~np.isin(np.arange(len(paths)), list(broken))
    parts = {split: images[np.flatnonzero(whole & (splits == split))] for split in dict.fromkeys(SPLITS.values())}
    return Source(
        classes,
        {split: part for split, part in parts.items() if len(part) or split == "train"},
        {str(root / names[row]): reason for row, reason in broken.items()},
        sizes[whole],
    )


def _classes(dataset: Path, entries: Sequence[Entry]) -> tuple[str, ...]:
    classes = {entry.label for entry in entries if entry.split == "train"}
    if len(classes) < 2:
        layout = "Lay it out as <class>/<image>, or as train/<class>/<image> beside test/<class>/<image>."
        raise InputError(
            f"{dataset} has training images of {len(classes)} class(es), and needs two or more. "
            + (layout if dataset.is_dir() else "Check its label and split columns.")
        )
    for split in ("validation", "test"):
        if unknown := sorted({entry.label for entry in entries if entry.split == split} - classes):
            raise InputError(
                f"The {split} split of {dataset} has classes with no training images: {', '.join(unknown)}. "
                "Rename or remove them, or add training images."
            )
    return tuple(sorted(classes))
