"""High bit depth. Cameras and scanners fill only a part of that range, and no file says which."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

HighDepth = NDArray[np.float32]  # (H, W, 1 or 3), with the values as stored
Frame = Image.Image | HighDepth  # a whole, upright image: of mode L or RGB, or of high bit depth


class IntensityWindow(NamedTuple):
    """The stored values that become 0 and 255."""

    black: float
    white: float


class Extent(NamedTuple):
    """An image's lowest and highest values, and those without its outliers."""

    low: float
    bulk_low: float
    bulk_high: float
    high: float


UNIT = IntensityWindow(0, 1)
EIGHT_BITS = IntensityWindow(0, 255)
SIXTEEN_BITS = IntensityWindow(0, 65535)
_FAR = 10  # times the spread of an image's other values
_RARE = 0.1  # of the images, at either end
_OUTLYING = 3  # times the range of all other images


def extent_of(values: HighDepth) -> Extent:
    outliers = min(values.size // 1000 + 1, values.size - 1)
    ranks = np.array([0, outliers, -1 - outliers, -1]) % values.size
    low, bulk_low, bulk_high, high = sorted(np.partition(values, ranks, axis=None)[ranks].tolist())
    if bulk_low == low or bulk_high == high:  # a value such as -9999 may mark a part that has no data
        inner = values[(values > low) & (values < high)]
        spread = float(np.ptp(inner)) if inner.size else 0
        if spread and float(inner.min()) - low > _FAR * spread:
            bulk_low = float(inner.min())
        if spread and high - float(inner.max()) > _FAR * spread:
            bulk_high = float(inner.max())
    return Extent(low, bulk_low, bulk_high, high)


def window_for(extents: NDArray[np.float64]) -> IntensityWindow:
    """Return one intensity window for all images of these extents. Outliers among them have no say in it."""
    usual_low = np.quantile(extents[:, 1], _RARE, method="higher")
    usual_high = np.quantile(extents[:, 2], 1 - _RARE, method="lower")
    reach = _OUTLYING * (usual_high - usual_low) if usual_high > usual_low else np.inf
    outliers = (extents[:, 1] < usual_low - reach) | (extents[:, 2] > usual_high + reach)
    return _window(extents[~outliers])


def _window(extents: NDArray[np.float64]) -> IntensityWindow:
    """Return one intensity window for all images, so that a brighter one stays brighter."""
    low, bulk_low = extents[:, :2].min(0).tolist()
    bulk_high, high = extents[:, 2:].max(0).tolist()
    spread = bulk_high - bulk_low or high - low
    # A hot pixel, or a value that marks missing data, must not squeeze all others into a few levels.
    black = max(low, bulk_low - spread)
    white = min(high, bulk_high + spread)
    usual = conventional_window(low, high)
    if usual and (white - black > usual.white / 2 or (usual == EIGHT_BITS and high.is_integer())):
        return usual
    return IntensityWindow(black, white if white > black else black + 1)


def conventional_window(low: float, high: float) -> IntensityWindow | None:
    """The range that such values come from by convention. None where it may be 12 bits as well as 16, say."""
    if low < 0 or 255 < high < 2**12:
        return None
    return next((levels for levels in (UNIT, EIGHT_BITS, SIXTEEN_BITS) if high <= levels.white), None)


def scaled(values: HighDepth, levels: IntensityWindow) -> Image.Image:
    shares = (values - levels.black) / (levels.white - levels.black)
    pixels = (255 * shares.clip(0, 1)).round().astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def as_high_depth(values: NDArray[np.generic]) -> HighDepth:
    """Convert (H, W) or (H, W, C) to finite floats (H, W, C)."""
    deep = np.atleast_3d(values).astype(np.float32)
    if not np.isfinite(deep).all():
        raise ValueError("some of its pixels are not numbers; replace those")
    return deep
