"""What a search's images are annotated with, where that isn't one class each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from faa.augment.geometry import Geometry

Shares = NDArray[np.float32]  # (n, classes, side, side), from 0 to 1: how much of each cell of a grid a class takes


@dataclass(frozen=True)
class Targets:
    """A vector for each whole image: its labels as 0 or 1, or the quantiles of its numbers."""

    is_dense: ClassVar[bool] = False  # whether they have positions in the image, and move with it

    values: NDArray[Any]  # (n, classes)
    classes: tuple[str, ...]
    kind: str  # in words, such as "masks"

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, values=self.values[rows])

    def moved(self, geometries: Sequence[Geometry]) -> Self:
        """`geometries` has one for each image."""
        return self

    def shares(self, side: int) -> Shares:
        """A target of the whole image has one cell, whatever the `side`."""
        return self.values[:, :, None, None].astype(np.float32)


@dataclass(frozen=True)
class Masks(Targets):
    """Segmentation masks. `values` are (n, H, W): each pixel's index into `classes`."""

    is_dense = True

    def moved(self, geometries: Sequence[Geometry]) -> Self:
        masks = [geometry.mask(mask) for geometry, mask in zip(geometries, self.values, strict=True)]
        return replace(self, values=np.stack(masks))

    def shares(self, side: int) -> Shares:
        count, pixels, _ = self.values.shape
        lines = np.arange(pixels) * side // pixels
        cells = lines[:, None] * side + lines
        planes = np.arange(count)[:, None, None] * len(self.classes) + self.values
        areas = np.bincount((planes * side**2 + cells).ravel(), minlength=count * len(self.classes) * side**2)
        grids = areas.reshape(count, -1, side, side)
        return (grids / grids.sum(1, keepdims=True)).astype(np.float32)


@dataclass(frozen=True)
class Boxes(Targets):
    """Bounding boxes. `values` are (n, boxes, 5): the corners as shares of the side, and an index into `classes`.

    Rows with no area pad them. The first class is the background.
    """

    is_dense = True

    def moved(self, geometries: Sequence[Geometry]) -> Self:
        values = self.values.copy()
        for geometry, boxes in zip(geometries, values, strict=True):
            boxes[:, :4] = geometry.boxes(boxes[:, :4] * geometry.width) / geometry.width
        return replace(self, values=values)

    def shares(self, side: int) -> Shares:
        covered = (self.values[..., :4, None] * side - np.arange(side)).clip(0, 1)  # (n, boxes, 4, side)
        across, down = np.moveaxis(covered[:, :, 2:] - covered[:, :, :2], 2, 0)
        shares = np.zeros((len(self.values), len(self.classes), side, side), np.float32)
        indices = (np.arange(len(shares))[:, None], self.values[..., 4].astype(int))
        np.add.at(shares, indices, down[..., None] * across[..., None, :])
        shares[:, 0] = 1 - shares.sum(1)
        return shares.clip(0, 1)
