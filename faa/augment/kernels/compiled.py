"""Numba kernels for a CPU. Each changes, in place, those images of a batch that its acts name.

`originals` is the batch as it was before the policy. Planes are taken by index: Numba forgets that those of a `for`
loop are contiguous, and `ravel` would copy them.
"""

import math
from typing import Any

import numpy as np
from numpy import float32, int32
from numpy.typing import NDArray

from faa.augment.kernels import camera
from faa.augment.kernels.draw import GREY, Acts, Affine, Batch, quarter_turns
from faa.augment.kernels.jit import jit
from faa.augment.kernels.levels import WHITE, lerp, level_of, value_of, whole_level_of
from faa.augment.kernels.resample import resample

Values = NDArray[Any]  # of a plane or an image, in one row

_TALLIES = 4
_LEVELS = np.arange(256) / 255
_LOG_TRANSMITTED = np.log(np.arange(1, 257) / 256).astype(float32)


def warp(affine: Affine, images: Batch, acts: Acts, originals: Batch) -> None:
    affines = np.empty((6, len(acts)))
    for index, values in enumerate(affine(acts["amount"], images.shape[3], images.shape[2])):
        affines[index] = values
    resample(images, acts, affines)


@jit
def flip_x(images: Batch, acts: Acts, originals: Batch) -> None:
    """All values backwards have the rows in the wrong order too, but unlike short rows they fill vectors."""
    width = images.shape[3]
    backwards = np.empty(images[0].size, images.dtype)
    rows = backwards.reshape(-1, width)
    for act in acts:
        values = images[act["image"]].ravel()
        for place in range(len(values)):
            backwards[place] = values[np.uint64(len(values) - 1 - place)]
        _copy_upside_down(rows, values.reshape(-1, width))


@jit
def flip_y(images: Batch, acts: Acts, originals: Batch) -> None:
    for act in acts:
        for colour in range(images.shape[1]):
            plane = images[act["image"], colour]
            _copy_upside_down(plane.copy(), plane)


@jit
def _copy_upside_down(source: NDArray[Any], target: NDArray[Any]) -> None:
    for y in range(len(source)):
        opposite = np.uint64(len(source) - 1 - y)
        for x in range(source.shape[1]):
            target[y, x] = source[opposite, x]


def rotate90(rotation: Affine, images: Batch, acts: Acts, originals: Batch) -> None:
    turns = quarter_turns(acts["u"]).astype(int)
    if images.shape[2] != images.shape[3]:  # the frame keeps its shape, so the turn leaves borders to fill
        warp(lambda _, width, height: rotation(90 * turns, width, height), images, acts, originals)
        return
    for count in set(turns.tolist()):
        rows = acts["image"][turns == count]
        images[rows] = np.rot90(images[rows], count, (2, 3))


@jit
def _enhance(values: Values, dull: Values, amount: float) -> None:
    """Move away from a dull version or, with a negative amount, towards it."""
    for place in range(len(values)):
        level = lerp(level_of(values[place]), level_of(dull[place]), float32(-amount))
        values[place] = value_of(level, values[place])


@jit
def _spread(values: Values, centre: float32, amount: float) -> None:
    """The same, for a dull version of one level."""
    for place in range(len(values)):
        values[place] = value_of(lerp(level_of(values[place]), centre, float32(-amount)), values[place])


@jit
def _luma(image: NDArray[Any]) -> Values:
    red, green, blue = image[0].ravel(), image[len(image) // 2].ravel(), image[-1].ravel()
    luma = np.empty_like(red)
    for place in range(len(luma)):
        level = float32(0.299) * level_of(red[place]) + float32(0.587) * level_of(green[place])
        luma[place] = value_of(level + float32(0.114) * level_of(blue[place]), red[place])
    return luma


@jit
def brightness(images: Batch, acts: Acts, originals: Batch) -> None:
    for act in acts:
        _spread(images[act["image"]].ravel(), float32(0), act["amount"])


@jit
def color(images: Batch, acts: Acts, originals: Batch) -> None:
    for act in acts:
        luma = _luma(images[act["image"]])
        for colour in range(images.shape[1]):
            _enhance(images[act["image"], colour].ravel(), luma, act["amount"])


@jit
def contrast(images: Batch, acts: Acts, originals: Batch) -> None:
    for act in acts:
        luma = _luma(images[act["image"]])
        mean = _mean(luma)
        centre = float32(np.rint(mean) if isinstance(luma[0], np.uint8) else 255 * mean)
        _spread(images[act["image"]].ravel(), centre, act["amount"])


@jit
def _mean(values: Values) -> float:
    """To load a kernel that calls NumPy's, Numba imports SciPy."""
    total = np.int64(0) * values[0]  # a wide number of their kind
    for place in range(len(values)):
        total += values[place]
    return total / len(values)


@jit
def sharpness(images: Batch, acts: Acts, originals: Batch) -> None:
    for act in acts:
        for colour in range(images.shape[1]):
            plane = images[act["image"], colour]
            _enhance(plane.ravel(), _smooth(plane).ravel(), act["amount"])


@jit
def _smooth(plane: NDArray[Any]) -> NDArray[Any]:
    """Pillow's SMOOTH: a 3×3 box whose centre counts five times, with the border left alone."""
    height, width = plane.shape
    smooth = plane.copy()
    above = plane.ravel()
    middle = above[width:]
    below = above[2 * width :]
    inner = smooth.ravel()[width + 1 :]
    for place in range(len(below) - 2):  # across the ends of rows, which are put back afterwards
        total = float32(4) * level_of(middle[place + 1])
        for x in range(3):
            total += level_of(above[place + x]) + level_of(middle[place + x]) + level_of(below[place + x])
        inner[place] = value_of(total / float32(13), above[0])
    for y in range(height):
        smooth[y, 0] = plane[y, 0]
        smooth[y, -1] = plane[y, -1]
    return smooth


def mix_colours(mix: camera.Mix, images: Batch, acts: Acts, originals: Batch) -> None:
    _mix(images, acts, mix(acts["amount"]).astype(float32))


@jit
def _mix(images: Batch, acts: Acts, mixes: NDArray[float32]) -> None:
    for index, act in enumerate(acts):
        image = images[act["image"]]
        before = image.copy()
        red, green, blue = before[0].ravel(), before[1].ravel(), before[2].ravel()
        for colour in range(3):
            of_red, of_green, of_blue = mixes[index, colour]
            plane = image[colour].ravel()
            for place in range(len(plane)):
                level = of_red * level_of(red[place]) + of_green * level_of(green[place])
                plane[place] = value_of(level + of_blue * level_of(blue[place]), red[place])


def stain(images: Batch, acts: Acts, originals: Batch) -> None:
    """A sum of logarithms is a product of powers, and each of those has only 256 values."""
    mixes = camera.stain(acts["amount"], acts["u"], acts["v"]).astype(float32)
    _multiply_powers(images, acts, np.exp(mixes[..., None] * _LOG_TRANSMITTED))


@jit
def _multiply_powers(images: Batch, acts: Acts, powers: NDArray[float32]) -> None:
    """`powers` are (acts, 3, 3, 256)."""
    transmitted = np.empty((3, images[0, 0].size), float32)
    for index, act in enumerate(acts):
        image = images[act["image"]]
        red, green, blue = image[0].ravel(), image[1].ravel(), image[2].ravel()
        of = powers[index]
        for place in range(len(red)):
            r, g, b = red[place], green[place], blue[place]
            for colour in range(3):
                transmitted[colour, place] = of[colour, 0, r] * of[colour, 1, g] * of[colour, 2, b]
        values = image.ravel()
        for place, share in enumerate(transmitted.ravel()):
            values[place] = value_of(float32(256) * share - float32(1), values[place])


def gamma(images: Batch, acts: Acts, originals: Batch) -> None:
    _look_up_each(images, acts, (255 * _LEVELS**2 ** -acts["amount"][:, None] + 0.5).astype(np.uint8))


@jit
def _look_up_each(images: Batch, acts: Acts, tables: NDArray[np.uint8]) -> None:
    for index, act in enumerate(acts):
        _look_up(images[act["image"]].ravel(), tables[index])


@jit
def _look_up(values: Values, table: Values) -> None:
    for place in range(len(values)):
        values[place] = table[whole_level_of(values[place])]


def noise(images: Batch, acts: Acts, originals: Batch) -> None:
    _add_grain(images, acts, camera.noise())


@jit
def _add_grain(images: Batch, acts: Acts, pattern: NDArray[float32]) -> None:
    side = len(pattern)
    grain = np.empty_like(images[0, 0], float32)
    for act in acts:
        columns = (int(act["u"] * side) + np.arange(grain.shape[1])) % side
        for y in range(len(grain)):
            row = pattern[(int(act["v"] * side) + y) % side]
            for x, column in enumerate(columns):
                grain[y, x] = row[np.uint64(column)] * float32(255 * act["amount"])
        for colour in range(images.shape[1]):
            values = images[act["image"], colour].ravel()
            for place, added in enumerate(grain.ravel()):
                values[place] = value_of(level_of(values[place]) + added, values[place])


@jit
def solarize(images: Batch, acts: Acts, originals: Batch) -> None:
    for act in acts:
        values = images[act["image"]].ravel()
        threshold = int32(math.ceil(256 - act["amount"]))
        for place in range(len(values)):
            value = values[place]
            inverted = value_of(WHITE - level_of(value), value)
            values[place] = inverted if int32(whole_level_of(value)) >= threshold else value


@jit
def posterize(images: Batch, acts: Acts, originals: Batch) -> None:
    for act in acts:
        values = images[act["image"]].ravel()
        kept = np.uint8(256 - (1 << math.ceil(act["amount"])))
        for place in range(len(values) if act["amount"] else 0):
            values[place] = value_of(float32(np.uint8(whole_level_of(values[place]) & kept)), values[place])


@jit
def invert(images: Batch, acts: Acts, originals: Batch) -> None:
    for act in acts:
        _spread(images[act["image"]].ravel(), WHITE / float32(2), -2.0)


@jit
def autocontrast(images: Batch, acts: Acts, originals: Batch) -> None:
    for act in acts:
        for colour in range(images.shape[1]):
            _stretch(images[act["image"], colour].ravel())


@jit
def _stretch(values: Values) -> None:
    least = most = values[0]
    for place in range(len(values)):
        least = min(least, values[place])
        most = max(most, values[place])
    low = level_of(least)
    span = level_of(most) - low
    if span >= 0.5:  # rounding noise from an earlier step is no contrast to stretch
        for place in range(len(values)):
            values[place] = value_of((level_of(values[place]) - low) * WHITE / span, least)


@jit
def equalize(images: Batch, acts: Acts, originals: Batch) -> None:
    tallies = np.empty((_TALLIES, 256), int32)
    table = np.empty(256, images.dtype)
    for act in acts:
        for colour in range(images.shape[1]):
            _equalize(images[act["image"], colour].ravel(), tallies, table)


@jit
def _histogram(values: Values, tallies: NDArray[int32]) -> NDArray[int32]:
    """Neighbours are often equal, and in one tally each would wait until the last has been counted."""
    tallies.fill(0)
    rounds = len(values) // _TALLIES
    for start in range(rounds):
        for tally in range(_TALLIES):
            tallies[tally, whole_level_of(values[np.uint64(_TALLIES * start + tally)])] += 1
    counts = tallies[0]
    for place in range(_TALLIES * rounds, len(values)):
        counts[whole_level_of(values[place])] += 1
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
def cutout(images: Batch, acts: Acts, originals: Batch) -> None:
    _, _, height, width = images.shape
    grey = value_of(float32(GREY), images[0, 0, 0, 0])
    for act in acts:
        side = round(act["amount"] * min(height, width))
        left = round(act["u"] * width - side / 2)
        top = round(act["v"] * height - side / 2)
        for colour in range(images.shape[1]):
            plane = images[act["image"], colour]
            for y in range(max(top, 0), min(top + side, height)):
                plane[y, max(left, 0) : left + side] = grey


@jit
def sample_pairing(images: Batch, acts: Acts, originals: Batch) -> None:
    for act in acts:
        _enhance(images[act["image"]].ravel(), originals[act["partner"]].ravel(), -act["amount"])
