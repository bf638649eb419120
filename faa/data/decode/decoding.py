"""From an image to the square array that a model sees."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from faa.data.decode.colour import to_srgb
from faa.data.decode.depth import (
    SIXTEEN_BITS,
    Frame,
    HighDepth,
    IntensityWindow,
    as_high_depth,
    conventional_window,
    scaled,
)
from faa.data.decode.high_depth_files import check_whole, read_high_depth
from faa.data.decode.perceptual_hashes import THUMBNAIL, Thumbnail, thumbnail_of
from faa.data.image_files import Size, open_image, upright
from faa.data.settings import DEFAULT_FIT, Fit
from faa.images import has_high_depth, to_8_bit

Pixels = NDArray[np.uint8]

PADDING = 128  # grey


class Sides(NamedTuple):
    """The range within which images keep their own size."""

    smallest: int
    largest: int
    multiple: int = 1

    def nearest_to(self, side: int) -> int:
        within = min(max(side, self.smallest), self.largest)
        return max(round(within / self.multiple), 1) * self.multiple


class Original(NamedTuple):
    frame: Frame
    size: Size  # upright and in full: a large JPEG decodes much faster at a fraction of that
    format: str  # the file's, if any, and the colour mode, such as "JPEG RGB"


def typical_side(sizes: Iterable[Size], fit: Fit) -> int:
    """The median short side. A strip that stays whole counts as half of its length."""
    sides = [min(size) if fit == "crop" else max(min(size), max(size) // 2) for size in sizes]
    return int(np.median(sides or 1))


@dataclass(frozen=True, kw_only=True)
class Decoding:
    """How images are decoded. It is stored with a model, and the same in search, training, prediction and export."""

    side: int
    fit: Fit = DEFAULT_FIT
    channels: Literal[1, 3] = 3
    levels: IntensityWindow | None = None  # of images with over 8 bits; None if no training image has
    deep_channels: Literal[0, 1, 3] = 0  # theirs, if most training images are of that kind
    # For run folders before format 3: no colour profiles, the first page of any file, and 16 bits as a whole range
    legacy: bool = False

    def read(self, path: str) -> Pixels:
        frame = self.open(path, 2 * self.side).frame
        if not isinstance(frame, Image.Image) and (
            objection := self.objection_to(float(frame.min()), float(frame.max()))
        ):
            raise ValueError(objection)
        return self.pixels(frame)

    def read_with_thumbnail(self, path: str) -> tuple[Pixels, Thumbnail, str]:
        """Return the pixels, the thumbnail for a perceptual hash, and the file's format."""
        frame, size, format = self.open(path, 2 * self.side)
        pixels = self.pixels(frame)
        # A perceptual hash must not depend on the side, so it may need the JPEG at another scale.
        if _jpeg_scale(size, 2 * self.side) != _jpeg_scale(size, 2 * THUMBNAIL) and format.startswith("JPEG "):
            frame = self.open(path, 2 * THUMBNAIL).frame
        return pixels, thumbnail_of(frame, size), format

    def original_of(self, image: Image.Image) -> Original:
        format = _format_of(image)
        if self.legacy:
            return Original(to_8_bit(image), image.size, format)
        profile = image.info.get("icc_profile")
        image = upright(image)
        if has_high_depth(image):
            return Original(as_high_depth(np.asarray(image)), image.size, format)
        frame = to_srgb(image, profile)
        if image.has_transparency_data and _is_flat(frame) and not _is_flat(image.convert("RGBA").getchannel("A")):
            raise ValueError("it is white on transparency, and so blank on faa's white background; save it on black")
        return Original(frame, image.size, format)

    def pixels(self, frame: Frame) -> Pixels:
        """Returns (channels, side, side)."""
        if not isinstance(frame, Image.Image):
            frame = scaled(
                frame, self.levels or conventional_window(float(frame.min()), float(frame.max())) or SIXTEEN_BITS
            )
        if self.channels == 1:
            return np.asarray(self._square(frame.convert("L")))[None]
        square = self._square(frame)
        return np.asarray(square if square.mode == "RGB" else square.convert("RGB")).transpose(2, 0, 1)

    def objection_to(self, low: float, high: float) -> str | None:
        """Return why a high-bit-depth image with values from `low` to `high` can't be scaled, if it can't."""
        if self.levels or conventional_window(low, high):
            return None
        return f"its values run from {low:g} to {high:g}, but the training images have 8 bits; save it as they are"

    def open(self, path: str, enough: int) -> Original:
        """A JPEG is decoded at the smallest scale that leaves `enough` pixels on each side."""
        with open_image(path) as image:
            stored = image.size
            if not self.legacy:
                check_whole(image)
                if (values := read_high_depth(path, image)) is not None:
                    return Original(_in_srgb(values, image.info.get("icc_profile")), stored, _format_of(image))
            if image.format in ("JPEG", "MPO"):
                image.draft(None, (enough, enough))
            original = self.original_of(upright(image) if self.legacy else image)
            turned = original.size != image.size
            return original._replace(size=(stored[1], stored[0]) if turned else stored)

    def _square(self, image: Image.Image) -> Image.Image:
        square = (self.side, self.side)
        bicubic = Image.Resampling.BICUBIC
        if image.size == square:
            return image
        if self.fit == "stretch":
            return image.resize(square, bicubic)
        if self.fit == "crop":
            return ImageOps.fit(image, square, bicubic)
        # In whole numbers, so that an exported model finds the same size and place.
        width, height = (-(-length * self.side // max(image.size)) for length in image.size)
        padded = Image.new(image.mode, square, (PADDING,) * len(image.mode))
        padded.paste(image.resize((width, height), bicubic), ((self.side - width) // 2, (self.side - height) // 2))
        return padded


def _in_srgb(values: HighDepth, profile: bytes | None) -> Frame:
    """Convert a colour image that has a profile to sRGB, on the whole 16-bit range."""
    return to_srgb(scaled(values, SIXTEEN_BITS), profile) if profile and values.shape[2] == 3 else values


def _jpeg_scale(size: Size, enough: int) -> int:
    """Return the factor by which `Image.draft` reduces."""
    return next(scale for scale in (8, 4, 2, 1) if scale == 1 or min(size) // enough >= scale)


def _format_of(image: Image.Image) -> str:
    return f"{'JPEG' if image.format == 'MPO' else image.format or ''} {image.mode}"


def _is_flat(image: Image.Image) -> bool:
    return bool(np.ptp(np.asarray(image)) <= 1)


def files_at_once(side: int) -> int:
    """Return how many files make about 50 MB of pixels."""
    return min(2**24 // side**2, 1024)
