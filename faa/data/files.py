"""From a list of labelled files, as a folder or a table gives it, to decoded splits."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from faa.data.cache import read_through_cache
from faa.data.decoding import Decoding
from faa.data.folders import Entry
from faa.data.image_files import Size, sample_sizes
from faa.data.images import SPLITS, Images, Source
from faa.progress import Progress


@dataclass(frozen=True)
class Files:
    dataset: Path  # the folder, or the table in it
    entries: Sequence[Entry]

    @property
    def root(self) -> Path:
        return self.dataset if self.dataset.is_dir() else self.dataset.parent

    def sizes(self) -> list[Size]:
        return sample_sizes([str(self.root / entry.name) for entry in self.entries if entry.split == "train"], 256)

    def read(self, decoding: Decoding, known: Sequence[str], progress: Progress) -> Source:
        names, labels, splits, groups = (np.array(column, object) for column in zip(*self.entries, strict=True))
        classes = sorted(set(labels))
        root = self.root.resolve()
        paths = [os.path.join(root, name) for name in names]
        with progress.stage("Reading images", len(paths)) as advance:
            pixels, signatures, broken = read_through_cache(self.dataset, paths, decoding, advance)
        indices = np.searchsorted(np.array(classes, object), labels)
        images = Images(pixels, indices, names, groups if any(groups) else None, signatures)
        splits[list(broken)] = None
        return Source(
            tuple(classes),
            {split: images[splits == split] for split in SPLITS if split in splits},
            decoding,
            {str(self.root / names[row]): reason for row, reason in broken.items()},
        )
