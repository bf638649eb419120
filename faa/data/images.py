"""Decoded, labelled images."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Images:
    # NumPy rather than torch: Ray shares arrays between workers without copying them.
    pixels: NDArray[np.uint8]  # (n, C, H, W)
    labels: Indices  # (n,)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Indices | slice) -> Self:
        return type(self)(self.pixels[rows], self.labels[rows])

    def __add__(self, other: Self) -> Self:
        return type(self)(np.concatenate([self.pixels, other.pixels]), np.concatenate([self.labels, other.labels]))

    def tensors(self, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the images as floats in [0, 1], and the labels."""
        return torch.tensor(self.pixels, device=device).float().div_(255), torch.tensor(self.labels, device=device)

    def counts(self, classes: int) -> Indices:
        return np.bincount(self.labels, minlength=classes)

    def hashes(self) -> list[bytes]:
        return [hashlib.sha256(image.tobytes()).digest() for image in self.pixels]

    def originals(self) -> Indices:
        """For each image, the index of the first one with the same pixels."""
        first: dict[bytes, int] = {}
        return np.array([first.setdefault(key, index) for index, key in enumerate(self.hashes())])

    def fingerprint(self) -> str:
        return hashlib.sha256(b"".join(self.hashes()) + self.labels.astype("<i8").tobytes()).hexdigest()[:16]


class Source(NamedTuple):
    """A data set as its owner split it."""

    classes: tuple[str, ...]
    splits: dict[str, Images]  # "train", and perhaps "validation" and "test"
