"""Where one draw of a policy moves an image's pixels, and with them its masks, boxes and key points."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faa.augment.kernels import targets
from faa.augment.kernels.parameters import Fill
from faa.augment.kernels.targets import Floats

_CORNERS = [0, 1, 2, 1, 2, 3, 0, 3]  # of a box (left, top, right, bottom), clockwise


@dataclass(frozen=True)
class Geometry:
    """One image's geometric transforms. Coordinates are in pixels from the frame's top left corner."""

    steps: Floats  # (k, 6): an `Affine`'s result for each geometric operation that is applied
    width: int
    height: int
    fill: Fill

    def mask(self, mask: NDArray[Any], fill: float = 0) -> NDArray[Any]:
        """`mask` is (..., H, W), and keeps its values. It gets `fill` where the image gets grey."""
        if not (len(self.steps) and mask.size):
            return mask.copy()
        bits = f"u{mask.itemsize}"  # values are only copied, so one kernel serves all types of a size
        planes = np.require(mask, requirements=["C", "W"]).reshape(-1, self.height, self.width).view(bits)
        moved = np.empty_like(planes)
        targets.move_planes(planes, self.steps, self.fill == "grey", np.array([fill], mask.dtype).view(bits), moved)
        return moved.view(mask.dtype).reshape(mask.shape)

    def points(self, points: Floats) -> Floats:
        """`points` are (..., 2). They may leave the frame."""
        return (
            targets.move_points((points - self._centre).reshape(-1, 2), self.steps).reshape(points.shape) + self._centre
        )

    def key_points(self, points: Floats) -> Floats:
        """Move key points, whose integer coordinates are the centres of pixels."""
        return self.points(points + 0.5) - 0.5

    def boxes(self, boxes: Floats, clip: bool = True) -> Floats:
        """`boxes` are (n, 4): left, top, right and bottom. With `clip`, each encloses what stays in view of it."""
        corners = np.ascontiguousarray(boxes[:, _CORNERS]).reshape(-1, 4, 2)
        if not clip:
            moved = self.points(corners)
            return np.hstack([moved.min(1), moved.max(1)])
        visible = targets.visible_boxes(corners - self._centre, self.steps, self.width / 2, self.height / 2)
        return (visible + self._centre).reshape(-1, 4)

    def rotated_boxes(self, corners: Floats) -> Floats:
        """`corners` are (n, 4, 2), clockwise. After a shear, a box keeps the direction of its longer side."""
        if np.linalg.det(self.linear) < 0:  # mirrored, which would make them anticlockwise
            corners = corners[:, [1, 0, 3, 2]]
        moved = self.points(corners) @ [1, 1j]
        top = moved[:, 1] - moved[:, 0]
        left = moved[:, 3] - moved[:, 0]
        direction = np.exp(1j * np.angle(np.where(abs(top) >= abs(left), top, -1j * left)))[:, None]
        centre = moved.mean(1, keepdims=True)
        upright = (moved - centre) / direction
        half_width = abs(upright.real).max(1, keepdims=True)
        half_height = abs(upright.imag).max(1, keepdims=True)
        boxes = centre + direction * (half_width * [-1, 1, 1, -1] + 1j * half_height * [-1, -1, 1, 1])
        return np.stack([boxes.real, boxes.imag], 2)

    @property
    def linear(self) -> Floats:
        """The matrix (2, 2) by which a direction changes."""
        origin, *ends = self.points(np.array([[0.0, 0], [1, 0], [0, 1]]))
        return (np.array(ends) - origin).T

    @property
    def _centre(self) -> Floats:
        return np.array([self.width / 2, self.height / 2])
