"""The layout that compiled kernels work in: a pixel is one 32-bit word, with red in its lowest byte, as in Pillow.

A warp then fetches a whole pixel at once. The highest byte means nothing, and grey images repeat their level.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numpy.typing import NDArray
from PIL import Image

from faa.augment.kernels.draw import Words


class _ForgivingCache(FunctionCache):
    """Numba's own fails for ever on a damaged file, and on a full disk."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def jit(function: Callable[..., Any]) -> Any:
    """Compile at first use. With no fast-math, every CPU rounds alike."""
    compiled: Any = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # there is no folder that Numba may write to
        compiled._cache = _ForgivingCache(function)  # as `cache=True` does
    return compiled


@jit
def word_of(red: np.uint8, green: np.uint8, blue: np.uint8) -> np.int32:
    return np.int32(red) | np.int32(green) << 8 | np.int32(blue) << 16


@jit
def pack(images: NDArray[np.uint8]) -> Words:
    """From (n, C, H, W) to (n, H, W)."""
    count, channels, height, width = images.shape
    words = np.empty((count, height * width), np.int32)
    for index in range(count):
        planes = images[index].reshape(channels, -1)
        row = words[index]
        red = planes[0]
        green = planes[channels // 2]
        blue = planes[channels - 1]
        for place in range(len(row)):
            row[place] = word_of(red[place], green[place], blue[place])
    return words.reshape(count, height, width)


@jit
def unpack(words: Words, channels: int) -> NDArray[np.uint8]:
    count, height, width = words.shape
    images = np.empty((count, channels, height * width), np.uint8)
    for index in range(count):
        row = words[index].ravel()
        for channel in range(channels):
            plane = images[index, channel]
            for place in range(len(row)):
                plane[place] = row[place] >> 8 * channel & 255
    return images.reshape(count, channels, height, width)


def from_pillow(image: Image.Image) -> Words:
    content = (image if image.mode == "RGB" else image.convert("RGB")).tobytes("raw", "RGBX")
    return np.frombuffer(bytearray(content), np.int32).reshape(image.height, image.width)  # writable, as all others


def to_pillow(words: Words, like: Image.Image) -> Image.Image:
    image = Image.frombytes("RGB", words.shape[::-1], words.ravel().data, "raw", "RGBX")
    image.info = like.info.copy()
    return image if like.mode == "RGB" else image.getchannel(0)
