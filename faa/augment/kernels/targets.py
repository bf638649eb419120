"""Numba kernels that move an image's masks and boxes.

`steps` are (k, 6): the `Affine`s of the image's geometric operations, in their order. What one of them moves out of
the frame is lost to the next, so they can't be multiplied into one.
"""

from typing import Any

import numpy as np
from numpy import float32, int32
from numpy.typing import NDArray

from faa.augment.kernels.jit import jit

Floats = NDArray[np.float64]


@jit
def move_planes(planes: NDArray[Any], steps: Floats, grey: bool, fill: NDArray[Any], moved: NDArray[Any]) -> None:
    """Give each pixel of `moved` the value of the nearest in `planes`, (c, H, W), that the image's pixel came from."""
    _, height, width = planes.shape
    xs = np.empty(width, float32)
    ys = np.empty(width, float32)
    inside = np.empty(width, np.bool_)
    sources = np.empty(width, np.uint32)
    for row in range(height):
        for x in range(width):
            xs[x] = float32(int32(x)) + float32((1 - width) / 2)
            ys[x] = row + (1 - height) / 2
            inside[x] = True
        for index in range(len(steps) - 1, -1, -1):
            _trace_back(steps[index], float32(width / 2), float32(height / 2), xs, ys, inside)
        for x in range(width):
            across = min(int32(xs[x] + float32(width / 2)), int32(width - 1))
            down = min(int32(ys[x] + float32(height / 2)), int32(height - 1))
            sources[x] = down * int32(width) + across
        for plane in range(len(planes)):
            values = planes[plane].ravel()
            line = moved[plane, row]
            for x in range(width):
                line[x] = values[sources[x]] if inside[x] or not grey else fill[0]


@jit
def _trace_back(
    step: Floats, half_width: float32, half_height: float32, xs: NDArray[float32], ys: NDArray[float32], inside: Any
) -> None:
    a, b, c = float32(step[0]), float32(step[1]), float32(step[2])
    d, e, f = float32(step[3]), float32(step[4]), float32(step[5])
    for position in range(len(xs)):
        x = a * xs[position] + b * ys[position] + c
        y = d * xs[position] + e * ys[position] + f
        inside[position] &= (abs(x) <= half_width) & (abs(y) <= half_height)
        xs[position] = _mirrored(x, half_width)
        ys[position] = _mirrored(y, half_height)


@jit
def _mirrored(position: float32, half: float32) -> float32:
    """Reflect a coordinate, measured from the centre, into the frame."""
    period = float32(4) * half
    from_edge = position + half
    return abs(from_edge - period * np.rint(from_edge * (float32(1) / period))) - half


@jit
def move_points(points: Floats, steps: Floats) -> Floats:
    """`points` are (n, 2), from the frame's centre."""
    moved = points.copy()
    for index in range(len(steps)):
        a, b, c, d, e, f = steps[index]
        determinant = a * e - b * d
        for point in range(len(moved)):
            x = moved[point, 0] - c
            y = moved[point, 1] - f
            moved[point, 0] = (e * x - b * y) / determinant
            moved[point, 1] = (a * y - d * x) / determinant
    return moved


@jit
def visible_boxes(corners: Floats, steps: Floats, half_width: float, half_height: float) -> Floats:
    """Return the box, (n, 2, 2), around what stays in view of each of `corners`, (n, 4, 2). All is from the centre.

    A box that leaves the frame becomes a point at its top left corner.
    """
    boxes = np.empty((len(corners), 2, 2))
    halves = (half_width, half_height)
    for box in range(len(corners)):
        polygon = corners[box].copy()
        for index in range(len(steps)):
            polygon = move_points(polygon, steps[index : index + 1])
            for axis in range(2):
                polygon = _clipped(_clipped(polygon, axis, 1.0, halves[axis]), axis, -1.0, halves[axis])
        for axis in range(2):
            low = high = polygon[0, axis] if len(polygon) else -halves[axis]
            for point in range(len(polygon)):
                low = min(low, polygon[point, axis])
                high = max(high, polygon[point, axis])
            boxes[box, 0, axis] = low
            boxes[box, 1, axis] = high
    return boxes


@jit
def _clipped(polygon: Floats, axis: int, sign: float, limit: float) -> Floats:
    """The part where sign × the coordinate is within `limit` (Sutherland and Hodgman, 1974)."""
    kept = np.empty((2 * len(polygon), 2))
    count = 0
    for point in range(len(polygon)):
        before = sign * polygon[point - 1, axis] - limit
        here = sign * polygon[point, axis] - limit
        if (before > 0) != (here > 0):
            for each in range(2):
                start = polygon[point - 1, each]
                kept[count, each] = start + (polygon[point, each] - start) * before / (before - here)
            count += 1
        if here <= 0:
            kept[count, 0] = polygon[point, 0]
            kept[count, 1] = polygon[point, 1]
            count += 1
    return kept[:count]
