"""Between batches, and images whose channels come last: arrays, and Pillow's with a 32-bit word for each pixel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from faa.augment.kernels.jit import jit
from faa.augment.kernels.parameters import Batch


@jit
def _planes_of(words: NDArray[np.int32]) -> NDArray[np.uint8]:
    planes = np.empty((3, len(words)), np.uint8)
    red, green, blue = planes[0], planes[1], planes[2]
    for pixel in range(len(words)):
        word = words[pixel]
        red[pixel] = word & 255
        green[pixel] = word >> 8 & 255
        blue[pixel] = word >> 16 & 255
    return planes


@jit
def _words_of(planes: NDArray[np.uint8]) -> NDArray[np.int32]:
    red, green, blue = planes[0], planes[1], planes[2]
    words = np.empty(len(red), np.int32)
    for pixel in range(len(words)):
        words[pixel] = np.int32(red[pixel]) | np.int32(green[pixel]) << 8 | np.int32(blue[pixel]) << 16
    return words


def from_pillow(image: Image.Image) -> Batch:
    """Return an L or RGB image as a batch of one."""
    if image.mode == "L":
        return np.array(image)[None, None]
    words = np.frombuffer(image.tobytes("raw", "RGBX"), np.int32)
    return _planes_of(words).reshape(1, 3, image.height, image.width)


def to_pillow(batch: Batch) -> Image.Image:
    _, channels, height, width = batch.shape
    if channels == 1:
        return Image.frombytes("L", (width, height), batch.data)
    return Image.frombytes("RGB", (width, height), _words_of(batch.reshape(3, -1)).data, "raw", "RGBX")


def from_channels_last(images: NDArray[Any]) -> Batch:
    """Transpose (n, H, W, C) to a batch. NumPy's own copy is several times slower."""
    count, height, width, channels = images.shape
    if channels == 1 or images.dtype != np.uint8:
        return images.transpose(0, 3, 1, 2).copy()
    batch = np.empty((count, 3, height, width), np.uint8)
    for image, planes in zip(np.require(images, requirements=["C", "W"]), batch, strict=True):
        _split_triples(image.ravel(), planes.reshape(3, -1))
    return batch


def to_channels_last(batch: Batch) -> NDArray[Any]:
    count, channels, height, width = batch.shape
    if channels == 1 or batch.dtype != np.uint8:
        return batch.transpose(0, 2, 3, 1).copy()
    images = np.empty((count, height, width, 3), np.uint8)
    for image, planes in zip(images, batch, strict=True):
        _join_triples(planes.reshape(3, -1), image.ravel())
    return images


@jit
def _split_triples(values: NDArray[np.uint8], planes: NDArray[np.uint8]) -> None:
    red, green, blue = planes[0], planes[1], planes[2]
    for pixel in range(len(red)):
        red[pixel] = values[3 * pixel]
        green[pixel] = values[3 * pixel + 1]
        blue[pixel] = values[3 * pixel + 2]


@jit
def _join_triples(planes: NDArray[np.uint8], values: NDArray[np.uint8]) -> None:
    red, green, blue = planes[0], planes[1], planes[2]
    for pixel in range(len(red)):
        values[3 * pixel] = red[pixel]
        values[3 * pixel + 1] = green[pixel]
        values[3 * pixel + 2] = blue[pixel]
