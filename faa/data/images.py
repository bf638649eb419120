"""Decoded, labelled images."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from faa.data.cache import Cached
from faa.devices import send

Indices = NDArray[np.int64]
Texts = NDArray[np.object_]
IN_MEMORY = 256 * 2**20  # bytes of pixels; a larger split stays in the cache, and is read batch by batch


@dataclass(frozen=True)
class Images:
    # NumPy rather than torch: Ray shares arrays between workers without copying them.
    pixels: NDArray[np.uint8] | Cached  # (n, C, H, W)
    labels: Indices  # (n,)
    names: Texts | None = None  # of their files, from the data set's folder
    groups: Texts | None = None  # patient, video or site; empty for an image that has none

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Indices | slice) -> Self:
        fields: list[Any] = [None if values is None else values[rows] for values in vars(self).values()]
        return type(self)(*fields)

    def __add__(self, other: Self) -> Self:
        labels = np.concatenate([self.labels, other.labels])
        if isinstance(self.pixels, Cached) and isinstance(other.pixels, Cached):
            return type(self)(self.pixels + other.pixels, labels)
        return type(self)(np.concatenate([self.pixels, other.pixels]), labels)

    def loaded(self) -> Self:
        """The same images, in memory if they fit."""
        return replace(self, pixels=np.asarray(self.pixels)) if np.prod(self.pixels.shape) <= IN_MEMORY else self

    def levels(self, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the images as uint8, and the labels."""
        return send(torch.tensor(np.asarray(self.pixels)), device), send(torch.tensor(self.labels), device)

    def tensors(self, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the images as floats in [0, 1], and the labels."""
        levels, labels = self.levels(device)
        return levels.float().div_(255), labels

    def name_of(self, row: int) -> str:
        return f"image {row}" if self.names is None else self.names[row]

    def counts(self, classes: int) -> Indices:
        return np.bincount(self.labels, minlength=classes)

    def hashes(self) -> list[bytes]:
        if isinstance(self.pixels, Cached):
            return self.pixels.hashes.tolist()
        return [hashlib.sha256(image.tobytes()).digest() for image in self.pixels]

    def families(self) -> Indices:
        """For each image, the first of those that no split may part from it: its copies and its group."""
        copies = _firsts(self.hashes())
        if self.groups is None:
            return copies
        index = np.arange(len(self))
        mates = _firsts([group or row for row, group in enumerate(self.groups)])
        links = sparse.coo_array(
            (np.ones(2 * len(self)), (np.r_[index, index], np.r_[copies, mates])), (len(self),) * 2
        )
        return _firsts(sparse.csgraph.connected_components(links, directed=False)[1].tolist())

    def fingerprint(self) -> str:
        groups = b"" if self.groups is None else self.families().astype("<i8").tobytes()
        return hashlib.sha256(b"".join(self.hashes()) + self.labels.astype("<i8").tobytes() + groups).hexdigest()[:16]


def _firsts(keys: list[Any]) -> Indices:
    first: dict[Any, int] = {}
    return np.array([first.setdefault(key, index) for index, key in enumerate(keys)], dtype=np.int64)


@dataclass(frozen=True)
class Source:
    """A data set as its owner split it."""

    classes: tuple[str, ...]
    splits: dict[str, Images]  # "train", and perhaps "validation" and "test"
    broken: dict[str, str] = field(default_factory=dict)  # files that were left out, each with the reason
    sizes: Indices | None = None  # (files, 2): widths and heights before decoding
