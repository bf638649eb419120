"""Numba kernels for 8-bit images on a CPU. Each takes one packed image, and leaves it untouched.

Numba widens integers and floats to 64 bits at every chance. The casts undo that, which doubles what a vector holds.
"""

import math

import numpy as np
from numpy import float32, int32
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from faa.augment.kernels import camera
from faa.augment.kernels.draw import GREY, Affine, Draw, Words
from faa.augment.kernels.packed import jit, word_of

_EVERY_COLOUR = 0x010101  # times a level, it makes a grey word
_LEVELS = np.arange(256) / 255
_LOG_TRANSMITTED = np.log(np.arange(1, 257) / 256).astype(float32)


@jit
def _level(word: int32, colour: int) -> float32:
    return float32(int32(word >> 8 * colour & 255))


@jit
def _rounded(level: float32) -> int32:
    return int32(min(max(level, float32(0)), float32(255)) + float32(0.5))


@jit
def _lerp(start: float32, end: float32, share: float32) -> float32:
    return start + share * (end - start)


@jit
def _mirrored(place: float32, length: int32) -> tuple[int32, float32]:
    """Bring a place into the frame. Return the pixel before it, and the share of the next, which is 0 at the end."""
    period = float32(2 * length)
    place = abs(place - period * np.rint(place * (float32(1) / period))) - float32(0.5)
    place = min(max(place, float32(0)), float32(length - 1))
    return int32(place), place - float32(int32(place))


@jit
def _resample(image: Words, a: float, b: float, c: float, d: float, e: float, f: float, grey: bool) -> Words:
    """A row takes three loops, so that the two which only compute can use vectors."""
    height = int32(image.shape[0])
    width = int32(image.shape[1])
    words = np.zeros(image.size + width + 1, int32)  # so that every pixel has one to its right and one below
    for place, word in enumerate(image.ravel()):
        words[place] = word
    after = words[1:]
    below = words[width:]
    diagonal = words[width + 1 :]
    result = np.empty_like(image)
    places = np.empty(width, np.uint32)
    corners = np.empty((4, width), int32)
    across = np.empty(width, float32)
    down = np.empty(width, float32)
    outside = np.empty(width, np.bool_)
    for y in range(height):
        # Where the row's first pixel looks, from the top left corner of the frame
        start_x = float32(a * (1 - width) / 2 + b * (y + (1 - height) / 2) + c + width / 2)
        start_y = float32(d * (1 - width) / 2 + e * (y + (1 - height) / 2) + f + height / 2)
        for x in range(width):
            at_x = start_x + float32(a) * float32(int32(x))
            at_y = start_y + float32(d) * float32(int32(x))
            left, across[x] = _mirrored(at_x, width)
            top, down[x] = _mirrored(at_y, height)
            places[x] = top * width + left
            outside[x] = grey & ((min(at_x, at_y) < float32(0)) | (at_x > float32(width)) | (at_y > float32(height)))
        for x in range(width):
            at = places[x]
            corners[0, x] = words[at]
            corners[1, x] = after[at]
            corners[2, x] = below[at]
            corners[3, x] = diagonal[at]
        for x in range(width):
            word = int32(0)
            for colour in range(3):
                upper = _lerp(_level(corners[0, x], colour), _level(corners[1, x], colour), across[x])
                lower = _lerp(_level(corners[2, x], colour), _level(corners[3, x], colour), across[x])
                word = int32(word | int32(_lerp(upper, lower, down[x]) + float32(0.5)) << 8 * colour)
            result[y, x] = GREY * _EVERY_COLOUR if outside[x] else word
    return result


@jit
def _enhance(image: Words, dull: Words, amount: float) -> Words:
    """Move away from a dull version of the image or, with a negative amount, towards it."""
    result = np.empty_like(image)
    levels = image.ravel().view(np.uint8)
    others = dull.ravel().view(np.uint8)
    mixed = result.ravel().view(np.uint8)
    for place in range(len(levels)):
        mixed[place] = _rounded(_lerp(float32(levels[place]), float32(others[place]), float32(-amount)))
    return result


@jit
def _luma(image: Words) -> Words:
    """Levels, not words."""
    words = image.ravel()
    luma = np.empty(image.size, int32)
    for place in range(len(words)):
        red = _level(words[place], 0)
        green = _level(words[place], 1)
        blue = _level(words[place], 2)
        luma[place] = _rounded(float32(0.299) * red + float32(0.587) * green + float32(0.114) * blue)
    return luma.reshape(image.shape)


@jit
def _smooth(image: Words) -> Words:
    """Pillow's SMOOTH: a 3×3 box whose centre counts five times, with the border left alone."""
    result = image.copy()
    levels = image.view(np.uint8)
    smooth = result.view(np.uint8)  # (H, 4 W)
    for y in range(1, len(image) - 1):
        columns = levels[y - 1].astype(np.uint16)
        columns += levels[y]
        columns += levels[y + 1]
        centres = levels[y, 4:]
        row = smooth[y, 4:]
        for x in range(len(columns) - 8):
            total = columns[x] + columns[x + 4] + columns[x + 8] + 4 * np.uint16(centres[x])
            row[x] = np.uint16(total + 6) // np.uint16(13)
    return result


@jit
def _histograms(image: Words) -> NDArray[np.int64]:
    counts = np.zeros((3, 256), np.int64)
    for word in image.ravel():
        for colour in range(3):
            counts[colour, word >> 8 * colour & 255] += 1
    return counts


@jit
def _look_up(image: Words, tables: NDArray[np.uint8]) -> Words:
    """`tables` are (3, 256)."""
    words = image.ravel()
    result = np.empty(image.size, int32)
    for place in range(len(words)):
        word = words[place]
        result[place] = word_of(tables[0, word & 255], tables[1, word >> 8 & 255], tables[2, word >> 16 & 255])
    return result.reshape(image.shape)


@jit
def _stretching(histograms: NDArray[np.int64]) -> NDArray[np.uint8]:
    tables = np.empty((3, 256), np.uint8)
    for colour in range(3):
        used = np.flatnonzero(histograms[colour])
        low, span = (used[0], used[-1] - used[0]) if len(used) > 1 else (0, 255)
        for level in range(256):
            tables[colour, level] = _rounded(float32((level - low) * 255 / span))
    return tables


@jit
def _equalizing(histograms: NDArray[np.int64]) -> NDArray[np.uint8]:
    """As in Pillow, the brightest level doesn't count, and a colour with under 255 other pixels stays as it is."""
    tables = np.empty((3, 256), np.uint8)
    for colour in range(3):
        counts = histograms[colour]
        darker = 0
        step = (counts.sum() - counts[np.flatnonzero(counts)[-1]]) // 255
        for level in range(256):
            tables[colour, level] = min((darker + step // 2) // step, 255) if step else level
            darker += counts[level]
    return tables


@jit
def _mix(image: Words, mix: NDArray[float32]) -> Words:
    words = image.ravel()
    result = np.empty(image.size, int32)
    for place in range(len(words)):
        red = _level(words[place], 0)
        green = _level(words[place], 1)
        blue = _level(words[place], 2)
        word = int32(0)
        for colour in range(3):
            level = _rounded(mix[colour, 0] * red + mix[colour, 1] * green + mix[colour, 2] * blue)
            word = int32(word | level << 8 * colour)
        result[place] = word
    return result.reshape(image.shape)


@jit
def _mix_densities(image: Words, mix: NDArray[float32]) -> Words:
    """A sum of logarithms is a product of powers, and each of those has only 256 values."""
    powers = np.exp(mix.reshape(3, 3, 1) * _LOG_TRANSMITTED)
    words = image.ravel()
    result = np.empty(image.size, int32)
    for place in range(len(words)):
        red = words[place] & 255
        green = words[place] >> 8 & 255
        blue = words[place] >> 16 & 255
        word = int32(0)
        for colour in range(3):
            transmitted = powers[colour, 0, red] * powers[colour, 1, green] * powers[colour, 2, blue]
            word = int32(word | _rounded(float32(256) * transmitted - float32(1)) << 8 * colour)
        result[place] = word
    return result.reshape(image.shape)


@jit
def _add_grain(image: Words, grain: NDArray[float32], top: int, left: int, deviation: float) -> Words:
    result = np.empty_like(image)
    columns = (left + np.arange(image.shape[1])) % len(grain)
    for y in range(len(image)):
        row = grain[(top + y) % len(grain)][columns] * float32(deviation)
        for x in range(len(row)):
            word = int32(0)
            for colour in range(3):
                word = int32(word | _rounded(_level(image[y, x], colour) + row[x]) << 8 * colour)
            result[y, x] = word
    return result


def warp(affine: Affine, image: Words, draw: Draw) -> Words:
    a, b, c, d, e, f = map(float, affine(draw.amount, image.shape[1], image.shape[0]))
    return _resample(image, a, b, c, d, e, f, draw.fill == "grey")


def flip_x(image: Words, draw: Draw) -> Words:
    return image[:, ::-1].copy()


def flip_y(image: Words, draw: Draw) -> Words:
    return image[::-1].copy()


def rotate90(rotation: Affine, image: Words, draw: Draw) -> Words:
    turns = 1 + int(3 * draw.u)
    if image.shape[0] != image.shape[1]:  # the frame keeps its shape, so the turn leaves borders to fill
        return warp(rotation, image, draw._replace(amount=90 * turns))
    return (image.T[::-1], image[::-1, ::-1], image[::-1].T)[turns - 1].copy()


def brightness(image: Words, draw: Draw) -> Words:
    return _enhance(image, np.zeros(image.shape, int32), draw.amount)


def color(image: Words, draw: Draw) -> Words:
    return _enhance(image, _luma(image) * _EVERY_COLOUR, draw.amount)


def contrast(image: Words, draw: Draw) -> Words:
    mean = round(int(_luma(image).sum(dtype=np.int64)) / image.size)
    return _enhance(image, np.full(image.shape, mean * _EVERY_COLOUR, int32), draw.amount)


def sharpness(image: Words, draw: Draw) -> Words:
    return _enhance(image, _smooth(image), draw.amount)


def mix_colours(mix: camera.Mix, image: Words, draw: Draw) -> Words:
    return _mix(image, mix(draw.amount).astype(float32))


def stain(image: Words, draw: Draw) -> Words:
    return _mix_densities(image, camera.stain(draw.amount, draw.u, draw.v).astype(float32))


def gamma(image: Words, draw: Draw) -> Words:
    table = (255 * _LEVELS**2**-draw.amount + 0.5).astype(np.uint8)
    return _look_up(image, table[None].repeat(3, 0))


def blur(image: Words, draw: Draw) -> Words:
    sharp = Image.frombytes("RGBX", image.shape[::-1], image.tobytes())
    blurred = sharp.filter(ImageFilter.GaussianBlur(draw.amount * min(image.shape)))
    return np.frombuffer(bytearray(blurred.tobytes()), int32).reshape(image.shape)


def noise(image: Words, draw: Draw) -> Words:
    top = int(draw.v * camera.NOISE_SIDE)
    left = int(draw.u * camera.NOISE_SIDE)
    return _add_grain(image, camera.noise(), top, left, 255 * draw.amount)


def solarize(image: Words, draw: Draw) -> Words:
    levels = image.view(np.uint8)
    return (levels ^ (levels >= math.ceil(256 - draw.amount)) * np.uint8(255)).view(int32)


def posterize(image: Words, draw: Draw) -> Words:
    return image & (256 - 2 ** math.ceil(draw.amount)) * _EVERY_COLOUR


def invert(image: Words, draw: Draw) -> Words:
    return ~image


def autocontrast(image: Words, draw: Draw) -> Words:
    return _look_up(image, _stretching(_histograms(image)))


def equalize(image: Words, draw: Draw) -> Words:
    return _look_up(image, _equalizing(_histograms(image)))


def cutout(image: Words, draw: Draw) -> Words:
    height, width = image.shape
    side = round(draw.amount * min(height, width))
    left = round(draw.u * width - side / 2)
    top = round(draw.v * height - side / 2)
    cut = image.copy()
    cut[max(top, 0) : top + side, max(left, 0) : left + side] = GREY * _EVERY_COLOUR
    return cut


def sample_pairing(image: Words, draw: Draw) -> Words:
    return _enhance(image, draw.partner, -draw.amount)
