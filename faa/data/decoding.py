"""From files and Pillow images to square arrays of one size."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from faa.errors import InputError
from faa.images import to_8_bit
from faa.progress import Progress

# Whatever a file is called, only these are tried: some of Pillow's other readers start outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_UNREADABLE = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


class Sides(NamedTuple):
    """The range within which images keep their own size."""

    smallest: int
    largest: int

    def typical(self, sizes: Iterable[tuple[int, int]]) -> int:
        """The median short side, brought into the range."""
        return int(np.clip(np.median([min(size) for size in sizes] or self.largest), *self))


class Picture(NamedTuple):
    pixels: NDArray[np.uint8]  # (C, side, side)
    size: tuple[int, int]  # as stored


def to_array(image: Image.Image, side: int, mode: str = "RGB") -> NDArray[np.uint8]:
    """Scale the short side to `side` and keep the centre. Returns (C, side, side)."""
    image = to_8_bit(image).convert(mode)
    if image.size != (side, side):
        image = ImageOps.fit(image, (side, side), Image.Resampling.BICUBIC)
    return np.asarray(image).reshape(side, side, -1).transpose(2, 0, 1)


def files_at_once(side: int) -> int:
    """About 50 MB of pixels."""
    return min(2**24 // side**2, 1024)


def _open(path: str) -> Image.Image:
    if not Path(path).is_file():  # opening a pipe would hang
        raise FileNotFoundError("no such file")
    return Image.open(path, formats=_FORMATS)


@contextmanager
def _quiet() -> Iterator[None]:
    """Pillow warns of large images and of odd tags, without naming the file. It refuses what it can't read."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")
        yield


def sample_sizes(paths: Sequence[str], count: int) -> list[tuple[int, int]]:
    sizes = []
    for path in paths[:: len(paths) // count + 1]:
        with _quiet(), suppress(*_UNREADABLE), _open(path) as image:  # decoding reports a broken file
            sizes.append(image.size)
    return sizes


def _decode(path: str, side: int, mode: str) -> Picture | str:
    try:
        with _open(path) as image:
            size = image.size
            image.draft(None, (2 * side, 2 * side))  # a large JPEG decodes much faster at a fraction of its size
            ImageOps.exif_transpose(image, in_place=True)
            return Picture(to_array(image, side, mode), size)
    except Image.UnidentifiedImageError:
        return "not an image in a format that faa reads"
    except Image.DecompressionBombError:
        return f"over the limit of {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels; scale it down"
    except _UNREADABLE as error:
        return str(error)


def decode_files(paths: Sequence[str], side: int, mode: str = "RGB") -> list[Picture | str]:
    """Each file's picture, or what is wrong with it."""
    decode = partial(_decode, side=side, mode=mode)
    photos = Sides(1, 128).typical(sample_sizes(paths, 4)) == 128  # on thumbnails, threads only queue for Python
    with _quiet(), ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as threads:
        return list(threads.map(decode, paths) if photos else map(decode, paths))


def report_broken(broken: Mapping[str, str], skip: bool, progress: Progress) -> None:
    if not broken:
        return
    lines = [f"{len(broken):,} file(s) can't be read:", *(f"  {path}: {reason}" for path, reason in broken.items())]
    if not skip:
        raise InputError("\n".join([*lines, "Mend or remove them, or pass --skip-broken."]))
    progress.warn("\n".join([*lines, "Going on without them."]))
