"""Perceptual hashes, which identify an image whatever its name and whatever size it is decoded at.

The *key* is an exact hash of the pixels. The *spectrum* holds the low spatial frequencies of a grey thumbnail's detail,
in which flips, turns and small shifts are cheap to undo. Run folders store both, so changing how they are computed
needs a new run format.
"""

import hashlib
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from faa.data.decode.depth import Extent, Frame, IntensityWindow, extent_of, scaled
from faa.data.images import Images, to_pillow

THUMBNAIL = 32
_HIGHEST = 10  # cycles across the image
# (down, across), and only one of each frequency and its negative, whose coefficients are conjugates
FREQUENCIES = [
    (down, across)
    for down in range(_HIGHEST + 1)
    for across in range(-_HIGHEST, _HIGHEST + 1)
    if (down, across) > (0, 0) and down**2 + across**2 <= _HIGHEST**2 + 1
]
PHASH = np.dtype(
    [
        ("key", "<u8"),
        ("size", "<i4", 2),  # width and height, upright
        ("deep_channels", "u1"),  # 0 for an 8-bit image
        ("extent", "<f8", len(Extent._fields)),
        ("colour", "i1", (3, 3)),  # the covariance of red, green and blue, with a trace of 127
        ("spectrum", "i1", (len(FREQUENCIES), 2)),  # real and imaginary parts
    ]
)
PHashes = NDArray[Any]  # of dtype PHASH

LUMA = (0.299, 0.587, 0.114)
_AT_ONCE = 128


class Thumbnail(NamedTuple):
    """The part of a perceptual hash that is taken image by image. Spectra are then computed in batches."""

    key: int
    size: tuple[int, int]
    deep_channels: int
    extent: Extent
    rgb: bytes


def thumbnail_of(frame: Frame, size: tuple[int, int] | None = None) -> Thumbnail:
    """`size` is the image's own, if `frame` was decoded at a fraction of that."""
    if isinstance(frame, Image.Image):
        channels = 0
        extent = Extent(0, 0, 255, 255)
        picture = frame
    else:
        channels = frame.shape[2]
        extent = extent_of(frame)
        picture = scaled(
            frame,
            IntensityWindow(
                extent.bulk_low, extent.bulk_high if extent.bulk_high > extent.bulk_low else extent.high + 1
            ),
        )
    key = int.from_bytes(hashlib.sha256(frame.tobytes()).digest()[:8])
    thumbnail = picture.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BILINEAR)
    rgb = thumbnail if thumbnail.mode == "RGB" else thumbnail.convert("RGB")
    return Thumbnail(key, size or picture.size, channels, extent, rgb.tobytes())


def phashes_of(thumbnails: Sequence[Thumbnail]) -> PHashes:
    phashes = np.zeros(len(thumbnails), PHASH)
    for start in range(0, len(thumbnails), _AT_ONCE):
        batch = phashes[start : start + _AT_ONCE]
        keys, sizes, channels, extents, contents = zip(*thumbnails[start : start + _AT_ONCE], strict=True)
        batch["key"] = np.array(keys, np.uint64)
        batch["size"] = sizes
        batch["deep_channels"] = channels
        batch["extent"] = extents
        levels = torch.frombuffer(bytearray().join(contents), dtype=torch.uint8)
        pixels = levels.view(-1, THUMBNAIL**2, 3).mT.contiguous().float()
        grey = pixels.new_tensor(LUMA) @ pixels
        batch["colour"] = _colours(pixels).numpy()
        batch["spectrum"] = _spectra(grey.view(-1, THUMBNAIL, THUMBNAIL)).numpy()
    return phashes


def phashes_for(images: Images) -> PHashes:
    """Return the images' perceptual hashes. Those of published data sets are computed only here."""
    if images.phashes is not None:
        return images.phashes
    return phashes_of([thumbnail_of(to_pillow(image)) for image in np.asarray(images.pixels)])


def _colours(pixels: Tensor) -> Tensor:
    """Return the normalised colour covariances of (n, 3, pixels), which neither brightness nor a flip changes."""
    weights = _window() / _window().sum()
    means = (pixels.flatten(0, 1) @ weights).view(-1, 3, 1)
    deviations = (pixels - means).mul_(weights.sqrt())
    covariances = deviations @ deviations.mT + 1
    traces = covariances.diagonal(dim1=1, dim2=2).sum(1)
    return (127 * covariances / traces.view(-1, 1, 1)).round().to(torch.int8)


def _spectra(thumbnails: Tensor) -> Tensor:
    """Return spectra after local contrast normalisation, so that faint texture counts beside a bold outline."""
    detail = thumbnails - _blurred(thumbnails, 3)
    energy = detail.square()
    noise = 1 + 0.1 * energy.mean((1, 2), keepdim=True)
    detail = detail / (_blurred(energy, 2) + noise).sqrt()
    spectra = detail.flatten(1) @ _windowed_waves()
    # The floor keeps a blank image's rounding errors from becoming its spectrum.
    levels = 127 * F.normalize(spectra, p=torch.inf, dim=1, eps=10)
    return levels.round().to(torch.int8).unflatten(1, (-1, 2))


def _blurred(images: Tensor, sigma: float) -> Tensor:
    weights = torch.softmax(-((_centres()[:, None] - _centres()) ** 2) / (2 * sigma**2), dim=1)
    return weights @ images @ weights.T


def _centres() -> Tensor:
    """Return the coordinates of a line's pixels, from its middle."""
    return torch.arange(THUMBNAIL, dtype=torch.float32, device="cpu") - (THUMBNAIL - 1) / 2


@cache
def _window() -> Tensor:
    """Each pixel's weight. It fades towards the border, where shifted and cropped copies differ."""
    from_border = THUMBNAIL / 2 - 1 - _centres().abs()
    fade = torch.sin(torch.pi / 2 * (from_border / 8).clamp(0, 1)) ** 2
    return fade.outer(fade).flatten()


@cache
def _windowed_waves() -> Tensor:
    """Return the windowed Fourier basis, (pixels, 2 × frequencies)."""
    places = torch.cartesian_prod(_centres(), _centres())
    phases = 2 * torch.pi / THUMBNAIL * places @ places.new_tensor(FREQUENCIES).T
    return torch.stack([phases.cos(), phases.sin()], 2).flatten(1) * _window()[:, None]
