"""From files and Pillow images to square arrays of one size."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from faa.images import to_8_bit
from faa.progress import Advance

_CHUNK = 64  # files for one thread at a time
_UNREADABLE = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


def typical_side(sizes: Iterable[tuple[int, int]], largest: int) -> int:
    """The median short side, up to `largest`."""
    return min(int(np.median([min(size) for size in sizes] or largest)), largest)


def to_array(image: Image.Image, side: int, mode: str = "RGB") -> NDArray[np.uint8]:
    """Scale the short side to `side` and keep the centre. Returns (C, side, side)."""
    image = to_8_bit(image).convert(mode)
    if image.size != (side, side):
        image = ImageOps.fit(image, (side, side), Image.Resampling.BICUBIC)
    return np.asarray(image).reshape(side, side, -1).transpose(2, 0, 1)


def sizes_of(paths: Iterable[Path]) -> Iterable[tuple[int, int]]:
    for path in paths:
        try:
            with Image.open(path) as image:
                yield image.size
        except _UNREADABLE:
            continue  # decode_files reports it


def decode_files(paths: Sequence[Path], side: int, advance: Advance) -> tuple[NDArray[np.uint8], dict[int, str]]:
    """Return the pixels (n, 3, side, side), and what is wrong with each file that can't be read, by its index."""
    pixels = np.zeros((len(paths), 3, side, side), np.uint8)

    def decode(start: int) -> list[tuple[int, str]]:
        broken = []
        for index, path in enumerate(paths[start : start + _CHUNK], start):
            try:
                with Image.open(path) as image:
                    image.draft(
                        None, (2 * side, 2 * side)
                    )  # a large JPEG decodes much faster at a fraction of its size
                    ImageOps.exif_transpose(image, in_place=True)
                    pixels[index] = to_array(image, side)
            except _UNREADABLE as error:
                broken.append(
                    (index, "not an image" if isinstance(error, Image.UnidentifiedImageError) else str(error))
                )
        advance(min(_CHUNK, len(paths) - start))
        return broken

    # On thumbnails, threads only queue for the interpreter.
    photos = typical_side(sizes_of(paths[:: len(paths) // 16 + 1]), largest=128) == 128
    with ThreadPoolExecutor(None if photos else 1) as threads:
        return pixels, dict(chain.from_iterable(threads.map(decode, range(0, len(paths), _CHUNK))))
