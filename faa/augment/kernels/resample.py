"""The compiled bilinear warp. It packs a pixel's channels into one word, so as to fetch them all at once."""

from typing import Any

import numpy as np
from numpy import float32, int32
from numpy.typing import NDArray

from faa.augment.kernels.jit import jit
from faa.augment.kernels.levels import lerp, level_of, value_of
from faa.augment.kernels.parameters import GREY, Batch, SampledOps

_STRIP = 1024  # pixels
_STEPS = float32(2**13)  # to a level, in the 21 bits that a float gets


def resample(images: Batch, ops: SampledOps, affines: NDArray[np.float64]) -> None:
    """`affines` are (6, ops)."""
    _, _, height, width = images.shape
    # With room for every pixel to have one to its right and one below
    words = np.zeros((height + 1) * width + 1, int32 if images.dtype == np.uint8 else np.int64)
    _resample_each(images, ops, affines, words)


@jit
def _word_of(red: Any, green: Any, blue: Any) -> Any:
    if isinstance(red, np.uint8):
        return int32(red) | int32(green) << 8 | int32(blue) << 16
    return _steps_of(red) | _steps_of(green) << 21 | _steps_of(blue) << 42


@jit
def _steps_of(value: Any) -> np.int64:
    return np.int64(int32(level_of(value) * _STEPS + float32(0.5)))


@jit
def _level_in(word: Any, colour: int) -> float32:
    if isinstance(word, np.int64):
        return float32(int32(word >> 21 * colour & 2**21 - 1)) / _STEPS
    return float32(int32(word >> 8 * colour & 255))


@jit
def _mirrored(position: float32, length: int32) -> tuple[int32, float32]:
    """Reflect a coordinate into the frame. Return the pixel before it, and the interpolation weight of the next."""
    period = float32(2 * length)
    position = abs(position - period * np.rint(position * (float32(1) / period))) - float32(0.5)
    position = min(max(position, float32(0)), float32(length - 1))
    return int32(position), position - float32(int32(position))


@jit
def _resample_each(images: Batch, ops: SampledOps, affines: NDArray[np.float64], words: NDArray[Any]) -> None:
    """Warp in strips of rows. Each takes three loops, so that the two without gathers vectorise."""
    _, channels, height, width = images.shape
    rows = max(_STRIP // width, 1)
    positions = np.empty((rows, width), np.uint32)
    across = np.empty((rows, width), float32)
    down = np.empty((rows, width), float32)
    outside = np.empty((rows, width), np.bool_)
    corners = np.empty((2, 2 * rows * width), words.dtype)  # the upper pairs, and the lower ones
    blended = np.empty((3, rows * width), images.dtype)
    for index, op in enumerate(ops):
        planes = images[op["image"]].reshape(channels, -1)
        red, green, blue = planes[0], planes[channels // 2], planes[-1]
        for position in range(len(red)):
            words[position] = _word_of(red[position], green[position], blue[position])
        for top in range(0, height, rows):
            count = min(rows, height - top)
            _locate(affines[:, index], top, int32(height), op["grey"], positions[:count], across, down, outside)
            _fetch(words, width, positions[:count].ravel(), corners)
            _blend(corners, across.ravel(), down.ravel(), outside[:count].ravel(), blended)
            for colour in range(channels):
                strip = planes[colour, top * width :]
                for position in range(count * width):
                    strip[position] = blended[colour, position]


@jit
def _locate(
    affine: NDArray[np.float64],
    first_row: int,
    height: int32,
    grey: bool,
    positions: NDArray[np.uint32],
    across: NDArray[float32],
    down: NDArray[float32],
    outside: NDArray[np.bool_],
) -> None:
    a, b, c, d, e, f = affine
    width = int32(positions.shape[1])
    for row in range(len(positions)):
        y = first_row + row + (1 - height) / 2
        # Where the row's first pixel looks, from the top left corner of the frame
        start_x = float32(a * (1 - width) / 2 + b * y + c + width / 2)
        start_y = float32(d * (1 - width) / 2 + e * y + f + height / 2)
        for x in range(width):
            at_x = start_x + float32(a) * float32(int32(x))
            at_y = start_y + float32(d) * float32(int32(x))
            left, across[row, x] = _mirrored(at_x, width)
            top, down[row, x] = _mirrored(at_y, height)
            positions[row, x] = top * width + left
            is_beyond = (min(at_x, at_y) < float32(0)) | (at_x > float32(width)) | (at_y > float32(height))
            outside[row, x] = grey & is_beyond


@jit
def _fetch(words: NDArray[Any], width: int, positions: NDArray[np.uint32], corners: NDArray[Any]) -> None:
    """Gather each pixel's four neighbours. Reading a pair before writing it lets the compiler move it as one."""
    below = words[width:]
    upper = corners[0]
    lower = corners[1]
    for x in range(len(positions)):
        left = np.uint64(positions[x])
        right = left + np.uint64(1)
        upper[2 * x], upper[2 * x + 1] = words[left], words[right]
        lower[2 * x], lower[2 * x + 1] = below[left], below[right]


@jit
def _blend(
    corners: NDArray[Any],
    across: NDArray[float32],
    down: NDArray[float32],
    outside: NDArray[np.bool_],
    blended: NDArray[Any],
) -> None:
    upper = corners[0]
    lower = corners[1]
    like = blended[0, 0]
    for x in range(len(outside)):
        above = (upper[2 * x], upper[2 * x + 1])
        below = (lower[2 * x], lower[2 * x + 1])
        for colour in range(3):
            start = lerp(_level_in(above[0], colour), _level_in(above[1], colour), across[x])
            end = lerp(_level_in(below[0], colour), _level_in(below[1], colour), across[x])
            level = lerp(start, end, down[x])
            blended[colour, x] = value_of(float32(GREY) if outside[x] else level, like)
