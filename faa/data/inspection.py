"""`faa inspect`: what is in a data set, and what is wrong with it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from faa.data.images import Source
from faa.data.loading import THUMBNAILS, DatasetLike, DataSettings, read_source
from faa.data.splits import thin
from faa.progress import Progress


class Copy(NamedTuple):
    name: str
    split: str
    label: str


@dataclass(frozen=True)
class Inspection:
    classes: tuple[str, ...]
    counts: dict[str, list[int]]  # of readable images, in the splits that the data set comes with
    sizes: dict[str, list[int]]  # width and height of the smallest, the median and the largest image
    groups: int
    broken: dict[str, str]
    duplicates: list[list[Copy]]

    def record(self) -> dict[str, Any]:
        return vars(self) | {
            "broken": [{"path": path, "reason": reason} for path, reason in self.broken.items()],
            "duplicates": [[copy._asdict() for copy in copies] for copies in self.duplicates],
        }


def inspect_dataset(dataset: DatasetLike, *, progress: Progress | None = None, **options: Any) -> Inspection:
    settings = DataSettings(**options)
    source = read_source(dataset, settings, progress or Progress(), THUMBNAILS)
    splits = dict(source.splits)
    if settings.imbalance:
        splits["train"] = splits["train"][thin(splits["train"].labels, settings.imbalance, np.random.default_rng(1))]
    sizes = np.array([splits["train"].pixels.shape[2:]]) if source.sizes is None else source.sizes
    sizes, places = sizes[np.argsort(sizes.prod(1))].tolist(), {"smallest": 0, "median": len(sizes) // 2, "largest": -1}
    return Inspection(
        classes=source.classes,
        counts={split: images.counts(len(source.classes)).tolist() for split, images in splits.items()},
        sizes={name: sizes[place] for name, place in places.items() if sizes},
        groups=len(
            {group for images in splits.values() if images.groups is not None for group in images.groups} - {""}
        ),
        broken=source.broken,
        duplicates=_duplicates(source),
    )


def _duplicates(source: Source) -> list[list[Copy]]:
    by_pixels = defaultdict(list)
    for split, images in source.splits.items():
        for row, key in enumerate(images.hashes()):
            by_pixels[key].append(Copy(images.name_of(row), split, source.classes[images.labels[row]]))
    return [copies for copies in by_pixels.values() if len(copies) > 1]
