"""Files of which Pillow would give only a part, or wrong values, without a word."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image
from PIL.ImageFile import ImageFile

from faa.data.decode.depth import HighDepth, as_high_depth
from faa.data.image_files import turn_of

_PAGED = {"AVIF", "DCX", "FLI", "GIF", "PNG", "TIFF", "WEBP"}  # in the others, further frames are previews or layers
_TAG = ExifTags.Base
_AS_PNG = "save it as a 16-bit PNG"
_HEADER = 4096  # bytes
# The code of the colour primaries, by ITU-T H.273. 1, 2, 5 and 6 are sRGB's, unspecified, or next to those.
_WIDE_IN_HEIF = re.compile(rb"colrnclx\x00[\x09-\x0c]")
_WIDE_GAMUT = {"AVIF": _WIDE_IN_HEIF, "HEIF": _WIDE_IN_HEIF, "PNG": re.compile(rb"\x04cICP[\x09-\x0c]")}


def check_whole(image: ImageFile) -> None:
    """Refuse what faa would have to drop or misread. Call it before the pixels are loaded."""
    tags: Any = getattr(image, "tag_v2", {})
    stack = re.search(r"^ImageJ.*^images=(\d+)", str(tags.get(_TAG.ImageDescription)), re.DOTALL | re.MULTILINE)
    paged = image.format in _PAGED and getattr(image, "is_animated", False)
    pages = _full_pages(image) if paged else int(stack[1]) if stack else 1
    if pages > 1:
        raise ValueError(f"it has {pages} pages or frames; save the one that counts, or up to three as its colours")
    if tags:
        bands = tags.get(_TAG.SamplesPerPixel, 1) - (tags.get(_TAG.ExtraSamples) in ((1,), (2,)))  # less alpha
        is_grey = tags.get(_TAG.PhotometricInterpretation) in (0, 1)
        if bands not in ((1,) if is_grey else (1, 3)) and image.mode != "CMYK":
            raise ValueError(f"it has {bands} bands; save one as grey, or three as RGB")
    wide_gamut = _WIDE_GAMUT.get(image.format or "")
    if wide_gamut and not image.info.get("icc_profile") and wide_gamut.search(_header(image)):
        raise ValueError("it has wide-gamut colours but no ICC profile; save it in sRGB, or with a profile")


def _full_pages(image: ImageFile) -> int:
    """Count the pages, less a TIFF's smaller versions of its picture."""
    count: int = image.n_frames  # type: ignore[attr-defined]
    if image.format != "TIFF":
        return count
    width = image.width
    full = 0
    for page in reversed(range(count)):
        image.seek(page)
        full += image.width >= width
    return full


def _header(image: ImageFile) -> bytes:
    """Return the first bytes, from the open file if the reader holds one."""
    if not image.fp:
        with Path(os.fsdecode(image.filename)).open("rb") as file:
            return file.read(_HEADER)
    position = image.fp.tell()
    image.fp.seek(0)
    header = image.fp.read(_HEADER)
    image.fp.seek(position)
    return header


def read_high_depth(path: str, image: ImageFile) -> HighDepth | None:
    """Return the upright values of a file that Pillow would cut to 8 bits or misread, and else None."""
    if (values := _stored_values(path, image)) is None:
        return None
    if image.mode == "RGBA" and (values[..., -1] < np.iinfo(values.dtype).max).any():
        if values[..., :-1].max() >= 2**14:  # then Pillow's high bytes will do
            return None
        raise ValueError(f"it uses few of its 16 bits; {_AS_PNG} without transparency")
    deep = as_high_depth(values[..., :-1] if image.mode == "RGBA" else values)
    if (turn := turn_of(image)) is None:
        return deep
    return np.dstack([np.asarray(Image.fromarray(band).transpose(turn)) for band in np.moveaxis(deep, -1, 0)])


def _stored_values(path: str, image: ImageFile) -> np.ndarray | None:
    is_colour = image.mode in ("RGB", "RGBA")
    if image.format == "TIFF":
        return _tiff_values(path, image)
    if is_colour and image.format == "PPM" and re.match(rb"P\d(\s+\d+){2}\s+\d{4}", _header(image)):
        raise ValueError(f"faa can't read a PPM file of over 8 bits; {_AS_PNG}")
    is_16_bit_png = is_colour and image.format == "PNG" and _header(image)[24] == 16
    if not (is_16_bit_png or (is_colour and image.format == "JPEG2000")):
        return None
    import imagecodecs

    decode = imagecodecs.png_decode if is_16_bit_png else imagecodecs.jpeg2k_decode
    values = decode(Path(path).read_bytes())
    return None if values.dtype == np.uint8 else values


def _tiff_values(path: str, image: ImageFile) -> np.ndarray | None:
    tags: Any = image.tag_v2  # type: ignore[attr-defined]
    is_signed = max(tags.get(_TAG.SampleFormat, (1,))) > 1
    if (max(tags.get(_TAG.BitsPerSample, (1,))) <= 8 and not is_signed) or image.mode == "CMYK":
        return None
    if tags.get(_TAG.PhotometricInterpretation) == 0:
        raise ValueError(f"faa can't read a high-bit-depth TIFF with white as 0; {_AS_PNG}")
    import tifffile

    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        return np.moveaxis(page.asarray(), 0, -1) if page.axes.startswith("S") else page.asarray()
