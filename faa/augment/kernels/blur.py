"""Pillow's Gaussian blur, to the last bit: three box blurs along each axis.

Pillow slides its box along each row. Sliding it down whole rows at once lets the compiler use vector instructions.
"""

import numpy as np
from numpy import float32, uint32
from numpy.typing import NDArray

from faa.augment.kernels.jit import jit
from faa.augment.kernels.parameters import Batch, SampledOps

Plane = NDArray[np.uint8]

_BITS = 24  # of a weight, in fixed point


def blur(images: Batch, ops: SampledOps, originals: Batch) -> None:
    _blur_each(images, ops, _box_radii(ops["amount"] * min(images.shape[2:])))


def _box_radii(deviations: NDArray[np.float64]) -> NDArray[float32]:
    """Return the radii for Gaussian deviations. A fractional part weighs the box's two outermost pixels."""
    variance = deviations.astype(float32) ** 2 / 3
    whole = np.floor((np.sqrt(12 * variance + 1) - 1) / 2)
    return whole + (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) / (6 * (variance - (whole + 1) ** 2))


@jit
def _blur_each(images: Batch, ops: SampledOps, radii: NDArray[float32]) -> None:
    height, width = images.shape[2:]
    turned = np.empty((2, width, height), np.uint8)
    upright = np.empty((height, width), np.uint8)
    for index, op in enumerate(ops):
        for colour in range(images.shape[1]):
            plane = images[op["image"], colour]
            _transpose(plane, turned[0])
            _three_boxes(turned[0], turned[1], radii[index])
            _transpose(turned[1], upright)
            _three_boxes(upright, plane, radii[index])


@jit
def _transpose(source: Plane, result: Plane) -> None:
    for y in range(result.shape[0]):
        for x in range(result.shape[1]):
            result[y, x] = source[x, y]


@jit
def _three_boxes(source: Plane, result: Plane, radius: float32) -> None:
    """Blur three times into `result`, with `source` as scratch space."""
    _box(source, result, radius)
    _box(result, source, radius)
    _box(source, result, radius)


@jit
def _box(source: Plane, result: Plane, radius: float32) -> None:
    """Average down the columns. Beyond the plane, its first and last rows repeat."""
    reach = int(radius)
    last = len(source) - 1
    weight = uint32(float32(2**_BITS) / (radius * float32(2) + float32(1)))
    end_weight = uint32((2**_BITS - (2 * reach + 1) * int(weight)) // 2)
    sums = np.zeros(source.shape[1], uint32)
    for y in range(-reach - 1, reach):
        row = source[min(max(y, 0), last)]
        for x in range(len(sums)):
            sums[x] += row[x]
    for y in range(len(source)):
        above = source[max(y - reach - 1, 0)]
        entering = source[min(y + reach, last)]
        below = source[min(y + reach + 1, last)]
        blurred = result[y]
        for x in range(len(sums)):
            sums[x] = uint32(sums[x] + entering[x] - above[x])
            weighted = sums[x] * weight + (uint32(above[x]) + below[x]) * end_weight
            blurred[x] = uint32(weighted + uint32(2 ** (_BITS - 1))) >> _BITS
