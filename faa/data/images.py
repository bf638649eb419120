"""Decoded, labelled images."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from faa.data.targets import Targets
from faa.devices import send

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Texts = NDArray[np.object_]
Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")
IN_MEMORY = 256 * 2**20  # bytes of pixels; a larger split stays on disk, and is read batch by batch


class LazyPixels(Protocol):
    """Stands in for a uint8 array (n, C, H, W). Indexing picks rows, and only `np.asarray` reads them."""

    @property
    def shape(self) -> tuple[int, int, int, int]: ...

    @property
    def hashes(self) -> NDArray[np.object_]: ...

    def __getitem__(self, rows: Any) -> Self: ...

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[np.uint8]: ...

    def followed_by(self, other: Any) -> Self | NDArray[np.uint8]: ...


@dataclass(frozen=True)
class Images:
    # NumPy rather than torch: Ray shares arrays between workers without copying them.
    pixels: NDArray[np.uint8] | LazyPixels  # (n, C, H, W)
    labels: Indices  # (n,)
    names: Texts | None = None  # of their files, from the data set's folder
    groups: Texts | None = None  # patient, video or site; empty for an image that has none
    phashes: NDArray[Any] | None = None  # perceptual hashes of the originals
    formats: Texts | None = None  # the originals' file format and colour mode, such as "JPEG RGB"
    duplicates: Indices | None = None  # one number for each set of near-duplicates
    look_alikes: Indices | None = None  # the same, with sets that are too large to be one photo
    clusters: Indices | None = None  # one number for all that no split may part: near-duplicates, and a group
    targets: Targets | None = None  # if they aren't classes. `labels` then only stratify

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Indices | Mask | slice) -> Self:
        fields: list[Any] = [None if values is None else values[rows] for values in vars(self).values()]
        return type(self)(*fields)

    def __add__(self, other: Self) -> Self:
        """Concatenate. A field that only one side has is dropped."""
        if isinstance(self.pixels, np.ndarray):
            pixels: Any = np.concatenate([self.pixels, other.pixels])
        else:
            pixels = self.pixels.followed_by(other.pixels)
        pairs = list(zip(vars(self).values(), vars(other).values(), strict=True))[1:]
        fields: list[Any] = [
            None if ours is None or theirs is None else np.concatenate([ours, theirs]) for ours, theirs in pairs
        ]
        return type(self)(pixels, *fields)

    def loaded(self) -> Self:
        """The same images, in memory if they fit."""
        return replace(self, pixels=np.asarray(self.pixels)) if np.prod(self.pixels.shape) <= IN_MEMORY else self

    def sample(self, most: int) -> Self:
        """Return at most `most` images, evenly spaced."""
        return self[:: len(self) // most + 1]

    def uint8_tensors(self, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the images as uint8, and the labels."""
        return send(torch.tensor(np.asarray(self.pixels)), device), send(torch.tensor(self.labels), device)

    def tensors(self, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the images as floats in [0, 1], and the labels."""
        levels, labels = self.uint8_tensors(device)
        return levels.float().div_(255), labels

    def name_of(self, row: int) -> str:
        return f"image {row}" if self.names is None else self.names[row]

    def counts(self, classes: int) -> Indices:
        return np.bincount(self.labels, minlength=classes)

    def hashes(self) -> list[bytes]:
        """Return the SHA-256 of each image's decoded pixels."""
        if isinstance(self.pixels, np.ndarray):
            return [hashlib.sha256(image.tobytes()).digest() for image in self.pixels]
        return self.pixels.hashes.tolist()

    def fingerprint(self) -> str:
        groups = b"" if self.groups is None else first_equal(self.groups.tolist()).astype("<i8").tobytes()
        targets = self.targets.values if self.targets else self.labels.astype("<i8")
        return hashlib.sha256(b"".join(self.hashes()) + targets.tobytes() + groups).hexdigest()[:16]


def to_pillow(pixels: NDArray[np.uint8]) -> Image.Image:
    """Convert (C, H, W) to a PIL image."""
    return Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))


def as_array(values: Any) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        return (values.float() if values.is_floating_point() else values).numpy()
    return np.asarray(values)


def first_equal(keys: Sequence[Any]) -> Indices:
    """Return, for each key, the index of the first that equals it."""
    first: dict[Any, int] = {}
    return np.array([first.setdefault(key, index) for index, key in enumerate(keys)], dtype=np.int64)
