"""Opening image files: which formats, which way up, and what is wrong with those that fail."""

import mimetypes
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image
from PIL.ImageFile import ImageFile

from faa.errors import InputError
from faa.machine import usable_cores
from faa.progress import Progress

Size = tuple[int, int]  # width and height

# Pillow knows these too, but reads them by starting another program, or not at all.
_NOT_READ = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}
# Raw photos and slides are TIFF files, of which Pillow would read a preview.
_PREVIEWS = {".arw", ".cr2", ".cr3", ".dcm", ".dng", ".nef", ".orf", ".raf", ".rw2", ".svs"}
_HEIF = {".heic", ".heif", ".hif"}
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_MOST_LISTED = 5


class Broken(NamedTuple):
    reason: str


@cache
def _formats() -> tuple[str, ...]:
    Image.preinit()  # so that the common formats are tried first
    Image.init()
    with suppress(ImportError):  # an extra, since its wheels are under the GPL
        import pillow_heif

        pillow_heif.register_heif_opener()
    return tuple(name for name in Image.ID if name not in _NOT_READ)


@cache
def _image_suffixes() -> frozenset[str]:
    formats = {*_formats(), "MPO"}  # the JPEG reader opens those
    return frozenset(_HEIF | {suffix for suffix, name in Image.registered_extensions().items() if name in formats})


def suffix_of(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def has_image_suffix(name: str) -> bool:
    return suffix_of(name) in _image_suffixes()


def is_image(file: os.DirEntry[str]) -> bool:
    """Whether a file is an image: by its suffix or, where that says nothing, by its first bytes."""
    suffix = suffix_of(file.name)
    if suffix in _image_suffixes():
        return True
    if suffix in _PREVIEWS or mimetypes.guess_type(f"file{suffix}")[0]:
        return False
    (found,) = read_each(_format_of, [file.path])
    return found in ("AVIF", "GIF", "HEIF", "JPEG", "MPO", "PNG", "TIFF", "WEBP")


def _format_of(path: str) -> str | None:
    with open_image(path) as image:
        return image.format


def open_image(path: str) -> ImageFile:
    if not os.path.isfile(path):  # opening a pipe would hang
        raise FileNotFoundError("no such file")
    return Image.open(path, formats=_formats())


def upright(image: Image.Image) -> Image.Image:
    """Apply the EXIF orientation. `ImageOps.exif_transpose` fails on any other tag that has the wrong type."""
    image.load()  # which turns a TIFF
    turn = turn_of(image)
    return image if turn is None else image.transpose(turn)


def turn_of(image: Image.Image) -> Image.Transpose | None:
    return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))


def sample_sizes(paths: Sequence[str], count: int) -> list[Size]:
    sizes = read_each(_size_of, paths[:: len(paths) // count + 1])
    return [size for size in sizes if not isinstance(size, Broken)]


def _size_of(path: str) -> Size:
    with open_image(path) as image:
        return image.size


def read_each[T](read: Callable[[str], T], paths: Sequence[str]) -> list[T | Broken]:
    with _quiet():
        return [_attempt(read, path) for path in paths]


def read_in_parallel[T](read: Callable[[str], T], paths: Sequence[str]) -> list[T | Broken]:
    sides = [min(size) for size in sample_sizes(paths, 4)]
    if not sides or np.median(sides) < 128:  # on thumbnails, threads only queue for Python
        return read_each(read, paths)
    with _quiet(), ThreadPoolExecutor(min(usable_cores(), 8)) as threads:
        return list(threads.map(partial(_attempt, read), paths))


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence Pillow's warnings about large images and odd tags, which don't name the file."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")
        yield


def _attempt[T](read: Callable[[str], T], path: str) -> T | Broken:
    try:
        return read(path)
    except Image.UnidentifiedImageError:
        if suffix_of(path) in _HEIF and "HEIF" not in _formats():
            return Broken("reading HEIC needs an extra: pip install 'fast-autoaugment[heic]'")
        if suffix_of(path) in (".tif", ".tiff"):
            return Broken("damaged, or a TIFF with bands or a sample type that faa doesn't read; save one or three")
        return Broken("not an image in a format that faa reads")
    except Image.DecompressionBombError:
        return Broken(f"over the limit of {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels; scale it down")
    except MemoryError:
        # Not a broken file: whether it is left out must not depend on what else is running.
        raise InputError(f"There is too little memory left to decode {path}. Scale it down, or free some.") from None
    except Exception as error:  # on a damaged file, Pillow's readers raise errors of every kind
        return Broken(" ".join(str(error).split()) or type(error).__name__)


def report_broken(broken: Mapping[str, str], skip: bool, progress: Progress, most: int = _MOST_LISTED) -> None:
    if not broken:
        return
    lines = [f"{len(broken):,} file(s) can't be read:"]
    lines += [f"  {path}: {reason}" for path, reason in list(broken.items())[:most]]
    if len(broken) > most:
        lines.append("  and more, which `faa inspect` lists.")
    if not skip:
        raise InputError("\n".join([*lines, "Fix or remove them, or pass --skip-broken."]))
    progress.warn("\n".join([*lines, "Going on without them."]))
