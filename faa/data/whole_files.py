"""Files of which Pillow would give only a part, or wrong values, without a word."""

import re
from typing import Any

import numpy as np
from PIL import ExifTags
from PIL.ImageFile import ImageFile

from faa.data.depth import Deep, as_deep
from faa.data.image_files import open_image, upright

_PAGED = {"AVIF", "DCX", "FLI", "GIF", "PNG", "TIFF", "WEBP"}  # in the others, further frames are previews or layers
_TAG = ExifTags.Base
_AS_PNG = "save it as a 16-bit PNG"


def check_one_picture(image: ImageFile) -> None:
    """Call it before the pixels are loaded."""
    tags: Any = getattr(image, "tag_v2", {})
    stack = re.search(r"^ImageJ.*^images=(\d+)", str(tags.get(_TAG.ImageDescription)), re.DOTALL | re.MULTILINE)
    paged = image.format in _PAGED and getattr(image, "is_animated", False)
    pages = _full_pages(image) if paged else int(stack[1]) if stack else 1
    if pages > 1:
        raise ValueError(f"it has {pages} pages or frames; save the one that counts, or up to three as its colours")
    if tags:
        _check_samples(image, tags)


def _check_samples(image: ImageFile, tags: Any) -> None:
    bands = tags.get(_TAG.SamplesPerPixel, 1) - (tags.get(_TAG.ExtraSamples) in ((1,), (2,)))  # less alpha
    is_grey = tags.get(_TAG.PhotometricInterpretation) in (0, 1)
    if bands not in ((1,) if is_grey else (1, 3)) and image.mode != "CMYK":
        raise ValueError(f"it has {bands} bands; save one as grey, or three as RGB")
    bits = max(tags.get(_TAG.BitsPerSample, (1,)))
    signed = max(tags.get(_TAG.SampleFormat, (1,))) > 1  # or floats
    compressed = tags.get(_TAG.Compression, 1) != 1
    misread = {
        "deep colours in separate planes": bits > 8 and bands > 1 and tags.get(_TAG.PlanarConfiguration) == 2,
        "deep values with white as 0": bits > 8 and tags.get(_TAG.PhotometricInterpretation) == 0,
        "signed bytes": bits == 8 and signed,
        "compressed big-endian values": (signed or bits > 16) and compressed and tags.prefix == b"MM",
    }
    for kind, found in misread.items():
        if found:
            raise ValueError(f"faa can't read a TIFF of {kind}; {_AS_PNG}")
    if bits == 32 and not signed and np.asarray(image).min() < 0:
        raise ValueError(f"its values reach 2³¹; {_AS_PNG}")


def _full_pages(image: ImageFile) -> int:
    """A TIFF may also hold smaller versions of its picture."""
    count: int = image.n_frames  # type: ignore[attr-defined]
    if image.format != "TIFF":
        return count
    width = image.width
    full = 0
    for page in reversed(range(count)):
        image.seek(page)
        full += image.width >= width
    return full


def read_deep_colour(path: str, image: ImageFile) -> Deep | None:
    """None unless `image`, which is `path` unloaded, has 16-bit colours that Pillow would cut to their high bytes.

    Told that the byte order is the other one, it gives the low bytes.
    """
    if image.mode not in ("RGB", "RGBA") or image.format == "BMP" or not any(map(_is_deep, image.tile)):
        return None
    with open_image(path) as high_bytes, open_image(path) as low_bytes:
        swappable = all(_raw_mode(tile).startswith(("RGB;", "RGBA;", "RGBX;")) for tile in image.tile)
        high = as_deep(np.asarray(upright(high_bytes)))
        if swappable and (high[..., 3:] == 255).all():
            low_bytes.tile = [_with_other_byte_order(tile) for tile in low_bytes.tile]
            return (256 * high + np.asarray(upright(low_bytes)))[..., :3]
    if high[..., :3].max() < 64:  # so that the high bytes alone won't do
        raise ValueError(f"it uses few of its 16 bits; {_AS_PNG} without transparency")
    return None


def _is_deep(tile: Any) -> bool:
    return tile.args[-1] > 255 if tile.codec_name.startswith("ppm") else ";16" in _raw_mode(tile)


def _raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _with_other_byte_order(tile: Any) -> Any:
    mode = _raw_mode(tile)
    other = mode[:-1] + ("L" if mode.endswith("B") else "B")  # N, for native, is little-endian wherever torch runs
    return tile._replace(args=(other, *tile.args[1:]) if isinstance(tile.args, tuple) else other)
