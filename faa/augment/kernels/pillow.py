"""Between Pillow's images, whose pixel is a 32-bit word with red in its lowest byte, and batches of one."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from faa.augment.kernels.draw import Batch
from faa.augment.kernels.jit import jit


@jit
def _planes_of(words: NDArray[np.int32]) -> NDArray[np.uint8]:
    planes = np.empty((3, len(words)), np.uint8)
    red, green, blue = planes[0], planes[1], planes[2]
    for place in range(len(words)):
        word = words[place]
        red[place] = word & 255
        green[place] = word >> 8 & 255
        blue[place] = word >> 16 & 255
    return planes


@jit
def _words_of(planes: NDArray[np.uint8]) -> NDArray[np.int32]:
    red, green, blue = planes[0], planes[1], planes[2]
    words = np.empty(len(red), np.int32)
    for place in range(len(words)):
        words[place] = np.int32(red[place]) | np.int32(green[place]) << 8 | np.int32(blue[place]) << 16
    return words


def from_pillow(image: Image.Image) -> Batch:
    """Its mode is L or RGB."""
    if image.mode == "L":
        return np.array(image)[None, None]
    words = np.frombuffer(image.tobytes("raw", "RGBX"), np.int32)
    return _planes_of(words).reshape(1, 3, image.height, image.width)


def to_pillow(batch: Batch) -> Image.Image:
    _, channels, height, width = batch.shape
    if channels == 1:
        return Image.frombytes("L", (width, height), batch.data)
    return Image.frombytes("RGB", (width, height), _words_of(batch.reshape(3, -1)).data, "raw", "RGBX")
