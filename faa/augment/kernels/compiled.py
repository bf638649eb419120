"""Numba kernels for a CPU. Each changes, in place, the images of a batch that its `ops` name.

`originals` is the batch as it was before the policy. Planes are taken by index: Numba forgets that those of a `for`
loop are contiguous, and `ravel` would copy them.
"""

import math
from typing import Any

import numpy as np
from numpy import float32, int32
from numpy.typing import NDArray

from faa.augment.kernels import camera
from faa.augment.kernels.jit import jit
from faa.augment.kernels.levels import WHITE, lerp, level_of, value_of, whole_level_of
from faa.augment.kernels.parameters import GREY, Affine, Batch, SampledOps, quarter_turns
from faa.augment.kernels.resample import resample

Values = NDArray[Any]  # of a plane or an image, in one row

_TALLIES = 4
_LEVELS = np.arange(256) / 255
_LOG_TRANSMITTED = np.log(np.arange(1, 257) / 256).astype(float32)


def warp(affine: Affine, images: Batch, ops: SampledOps, originals: Batch) -> None:
    affines = np.empty((6, len(ops)))
    for index, values in enumerate(affine(ops["amount"], images.shape[3], images.shape[2])):
        affines[index] = values
    resample(images, ops, affines)


@jit
def flip_x(images: Batch, ops: SampledOps, originals: Batch) -> None:
    """Reverse the whole image, and then the order of its rows. One long loop vectorises, and short rows don't."""
    width = images.shape[3]
    backwards = np.empty(images[0].size, images.dtype)
    rows = backwards.reshape(-1, width)
    for op in ops:
        values = images[op["image"]].ravel()
        for pixel in range(len(values)):
            backwards[pixel] = values[np.uint64(len(values) - 1 - pixel)]
        _copy_upside_down(rows, values.reshape(-1, width))


@jit
def flip_y(images: Batch, ops: SampledOps, originals: Batch) -> None:
    for op in ops:
        for colour in range(images.shape[1]):
            plane = images[op["image"], colour]
            _copy_upside_down(plane.copy(), plane)


@jit
def _copy_upside_down(source: NDArray[Any], target: NDArray[Any]) -> None:
    for y in range(len(source)):
        opposite = np.uint64(len(source) - 1 - y)
        for x in range(source.shape[1]):
            target[y, x] = source[opposite, x]


def rotate90(rotation: Affine, images: Batch, ops: SampledOps, originals: Batch) -> None:
    turns = quarter_turns(ops["u"]).astype(int)
    if images.shape[2] != images.shape[3]:  # the frame keeps its shape, so the turn leaves borders to fill
        warp(lambda _, width, height: rotation(90 * turns, width, height), images, ops, originals)
        return
    for count in set(turns.tolist()):
        rows = ops["image"][turns == count]
        images[rows] = np.rot90(images[rows], count, (2, 3))


@jit
def _enhance(values: Values, dull: Values, amount: float) -> None:
    """Extrapolate away from a degenerate image or, with a negative amount, blend towards it."""
    for pixel in range(len(values)):
        level = lerp(level_of(values[pixel]), level_of(dull[pixel]), float32(-amount))
        values[pixel] = value_of(level, values[pixel])


@jit
def _spread(values: Values, centre: float32, amount: float) -> None:
    """`_enhance` for a degenerate image of one constant level."""
    for pixel in range(len(values)):
        values[pixel] = value_of(lerp(level_of(values[pixel]), centre, float32(-amount)), values[pixel])


@jit
def _luma(image: NDArray[Any]) -> Values:
    red, green, blue = image[0].ravel(), image[len(image) // 2].ravel(), image[-1].ravel()
    luma = np.empty_like(red)
    for pixel in range(len(luma)):
        level = float32(0.299) * level_of(red[pixel]) + float32(0.587) * level_of(green[pixel])
        luma[pixel] = value_of(level + float32(0.114) * level_of(blue[pixel]), red[pixel])
    return luma


@jit
def brightness(images: Batch, ops: SampledOps, originals: Batch) -> None:
    for op in ops:
        _spread(images[op["image"]].ravel(), float32(0), op["amount"])


@jit
def color(images: Batch, ops: SampledOps, originals: Batch) -> None:
    for op in ops:
        luma = _luma(images[op["image"]])
        for colour in range(images.shape[1]):
            _enhance(images[op["image"], colour].ravel(), luma, op["amount"])


@jit
def contrast(images: Batch, ops: SampledOps, originals: Batch) -> None:
    for op in ops:
        luma = _luma(images[op["image"]])
        mean = _mean(luma)
        centre = float32(np.rint(mean) if isinstance(luma[0], np.uint8) else 255 * mean)
        _spread(images[op["image"]].ravel(), centre, op["amount"])


@jit
def _mean(values: Values) -> float:
    """Return the mean. With NumPy's, Numba would import SciPy to load the kernel."""
    total = np.int64(0) * values[0]  # a wide number of their kind
    for pixel in range(len(values)):
        total += values[pixel]
    return total / len(values)


@jit
def sharpness(images: Batch, ops: SampledOps, originals: Batch) -> None:
    for op in ops:
        for colour in range(images.shape[1]):
            plane = images[op["image"], colour]
            _enhance(plane.ravel(), _smooth(plane).ravel(), op["amount"])


@jit
def _smooth(plane: NDArray[Any]) -> NDArray[Any]:
    """Pillow's SMOOTH: a 3×3 box whose centre counts five times, with the border left alone."""
    height, width = plane.shape
    smooth = plane.copy()
    above = plane.ravel()
    middle = above[width:]
    below = above[2 * width :]
    inner = smooth.ravel()[width + 1 :]
    for pixel in range(len(below) - 2):  # across the ends of rows, which are put back afterwards
        total = float32(4) * level_of(middle[pixel + 1])
        for x in range(3):
            total += level_of(above[pixel + x]) + level_of(middle[pixel + x]) + level_of(below[pixel + x])
        inner[pixel] = value_of(total / float32(13), above[0])
    for y in range(height):
        smooth[y, 0] = plane[y, 0]
        smooth[y, -1] = plane[y, -1]
    return smooth


def mix_colours(mix: camera.Mix, images: Batch, ops: SampledOps, originals: Batch) -> None:
    _mix(images, ops, mix(ops["amount"]).astype(float32))


@jit
def _mix(images: Batch, ops: SampledOps, mixes: NDArray[float32]) -> None:
    for index, op in enumerate(ops):
        image = images[op["image"]]
        before = image.copy()
        red, green, blue = before[0].ravel(), before[1].ravel(), before[2].ravel()
        for colour in range(3):
            of_red, of_green, of_blue = mixes[index, colour]
            plane = image[colour].ravel()
            for pixel in range(len(plane)):
                level = of_red * level_of(red[pixel]) + of_green * level_of(green[pixel])
                plane[pixel] = value_of(level + of_blue * level_of(blue[pixel]), red[pixel])


def stain(images: Batch, ops: SampledOps, originals: Batch) -> None:
    """Mix optical densities by table look-up: a sum of logarithms is a product of powers, each with 256 values."""
    mixes = camera.stain(ops["amount"], ops["u"], ops["v"]).astype(float32)
    _multiply_powers(images, ops, np.exp(mixes[..., None] * _LOG_TRANSMITTED))


@jit
def _multiply_powers(images: Batch, ops: SampledOps, powers: NDArray[float32]) -> None:
    """`powers` are (ops, 3, 3, 256)."""
    transmitted = np.empty((3, images[0, 0].size), float32)
    for index, op in enumerate(ops):
        image = images[op["image"]]
        red, green, blue = image[0].ravel(), image[1].ravel(), image[2].ravel()
        of = powers[index]
        for pixel in range(len(red)):
            r, g, b = red[pixel], green[pixel], blue[pixel]
            for colour in range(3):
                transmitted[colour, pixel] = of[colour, 0, r] * of[colour, 1, g] * of[colour, 2, b]
        values = image.ravel()
        shares = transmitted.ravel()
        for pixel in range(len(values)):
            values[pixel] = value_of(float32(256) * shares[pixel] - float32(1), values[pixel])


def gamma(images: Batch, ops: SampledOps, originals: Batch) -> None:
    _look_up_each(images, ops, (255 * _LEVELS**2 ** -ops["amount"][:, None] + 0.5).astype(np.uint8))


@jit
def _look_up_each(images: Batch, ops: SampledOps, tables: NDArray[np.uint8]) -> None:
    for index, op in enumerate(ops):
        _look_up(images[op["image"]].ravel(), tables[index])


@jit
def _look_up(values: Values, table: Values) -> None:
    for pixel in range(len(values)):
        values[pixel] = table[whole_level_of(values[pixel])]


def noise(images: Batch, ops: SampledOps, originals: Batch) -> None:
    _add_grain(images, ops, camera.noise())


@jit
def _add_grain(images: Batch, ops: SampledOps, pattern: NDArray[float32]) -> None:
    side = len(pattern)
    rows = np.empty_like(images[0, 0], float32)
    grain = rows.ravel()
    for op in ops:
        for y in range(len(rows)):
            _repeat(pattern[(int(op["v"] * side) + y) % side], int(op["u"] * side), rows[y])
        deviation = float32(255 * op["amount"])
        for colour in range(images.shape[1]):
            values = images[op["image"], colour].ravel()
            for pixel in range(len(values)):
                values[pixel] = value_of(level_of(values[pixel]) + grain[pixel] * deviation, values[pixel])


@jit
def _repeat(source: Values, start: int, target: Values) -> None:
    """Fill `target` with `source` from `start` on, wrapping around."""
    for offset in range(-start, len(target), len(source)):
        part = target[max(offset, 0) : offset + len(source)]
        rest = source[max(-offset, 0) :]
        for x in range(len(part)):
            part[x] = rest[x]


@jit
def solarize(images: Batch, ops: SampledOps, originals: Batch) -> None:
    for op in ops:
        values = images[op["image"]].ravel()
        threshold = int32(math.ceil(256 - op["amount"]))
        for pixel in range(len(values)):
            value = values[pixel]
            inverted = value_of(WHITE - level_of(value), value)
            values[pixel] = inverted if int32(whole_level_of(value)) >= threshold else value


@jit
def posterize(images: Batch, ops: SampledOps, originals: Batch) -> None:
    for op in ops:
        values = images[op["image"]].ravel()
        kept = np.uint8(256 - (1 << math.ceil(op["amount"])))
        for pixel in range(len(values) if op["amount"] else 0):
            values[pixel] = value_of(float32(np.uint8(whole_level_of(values[pixel]) & kept)), values[pixel])


@jit
def invert(images: Batch, ops: SampledOps, originals: Batch) -> None:
    for op in ops:
        _spread(images[op["image"]].ravel(), WHITE / float32(2), -2.0)


@jit
def autocontrast(images: Batch, ops: SampledOps, originals: Batch) -> None:
    for op in ops:
        for colour in range(images.shape[1]):
            _stretch(images[op["image"], colour].ravel())


@jit
def _stretch(values: Values) -> None:
    least = most = values[0]
    for pixel in range(len(values)):
        least = min(least, values[pixel])
        most = max(most, values[pixel])
    low = level_of(least)
    span = level_of(most) - low
    if span >= 0.5:  # rounding noise from an earlier step is no contrast to stretch
        for pixel in range(len(values)):
            values[pixel] = value_of((level_of(values[pixel]) - low) * WHITE / span, least)


@jit
def equalize(images: Batch, ops: SampledOps, originals: Batch) -> None:
    tallies = np.empty((_TALLIES, 256), int32)
    table = np.empty(256, images.dtype)
    for op in ops:
        for colour in range(images.shape[1]):
            _equalize(images[op["image"], colour].ravel(), tallies, table)


@jit
def _histogram(values: Values, tallies: NDArray[int32]) -> NDArray[int32]:
    """Count the levels in several tallies, since equal neighbours would stall the CPU on a single one."""
    tallies.fill(0)
    rounds = len(values) // _TALLIES
    for start in range(rounds):
        for tally in range(_TALLIES):
            tallies[tally, whole_level_of(values[np.uint64(_TALLIES * start + tally)])] += 1
    counts = tallies[0]
    for pixel in range(_TALLIES * rounds, len(values)):
        counts[whole_level_of(values[pixel])] += 1
    for tally in range(1, _TALLIES):
        for level in range(256):
            counts[level] += tallies[tally, level]
    return counts


@jit
def _equalize(values: Values, tallies: NDArray[int32], table: Values) -> None:
    """As in Pillow, the brightest level doesn't count, and a plane with under 255 other pixels stays as it is."""
    counts = _histogram(values, tallies)
    brightest = 255
    while not counts[brightest]:
        brightest -= 1
    step = (len(values) - counts[brightest]) // 255
    if not step:
        return
    darker = 0
    for level in range(256):
        darker, counts[level] = darker + counts[level], darker
    for level in range(256):
        table[level] = value_of(float32(int32((counts[level] + step // 2) / step)), values[0])
    _look_up(values, table)


@jit
def cutout(images: Batch, ops: SampledOps, originals: Batch) -> None:
    _, _, height, width = images.shape
    grey = value_of(float32(GREY), images[0, 0, 0, 0])
    for op in ops:
        side = round(op["amount"] * min(height, width))
        left = round(op["u"] * width - side / 2)
        top = round(op["v"] * height - side / 2)
        for colour in range(images.shape[1]):
            plane = images[op["image"], colour]
            for y in range(max(top, 0), min(top + side, height)):
                plane[y, max(left, 0) : left + side] = grey


@jit
def sample_pairing(images: Batch, ops: SampledOps, originals: Batch) -> None:
    for op in ops:
        _enhance(images[op["image"]].ravel(), originals[op["partner"]].ravel(), -op["amount"])
