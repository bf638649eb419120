"""How a target's images differ from the training images, measured on their pixels."""

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from faa.data.images import Images

Values = NDArray[np.float32]

_IMAGES = 256
_CHANCE = 0.003  # of finding one measure different in two samples of one site
_DARK = 16  # levels, below which a pixel's colour is mostly noise
_NOTICEABLE = {"Brightness": 0.08, "Contrast": 0.15, "Color": 0.2, "Warmth": 0.06, "Tint": 0.05, "Sharpness": 0.15}


def differences(train: Images, target: Images) -> dict[str, float]:
    """By the operation that changes each measure: the logarithm of the target's ratio, where it surely matters."""
    ours = _measures(train)
    theirs = _measures(target)
    found = {}
    for op, least in _NOTICEABLE.items():
        gap = float(theirs[op].mean() - ours[op].mean())
        if abs(gap) >= least and stats.mannwhitneyu(ours[op], theirs[op]).pvalue < _CHANCE:
            found[op] = gap
    return found


def _measures(images: Images) -> dict[str, Values]:
    """Logarithms, one for each image. A cast or an exposure moves only its own."""
    pixels = np.asarray(images.sample(_IMAGES).pixels, np.float32) + _DARK
    red, green, blue = np.log(np.broadcast_to(pixels, (len(pixels), 3, *pixels.shape[2:]))).swapaxes(0, 1)
    warmth = red - blue
    tint = (red + blue) / 2 - green
    grey = pixels.mean(1)
    brightness = grey.mean((1, 2))
    spread = grey.std((1, 2)) + 1
    edges = np.diff(grey, axis=1).std((1, 2)) + np.diff(grey, axis=2).std((1, 2)) + 1
    return {
        "Brightness": np.log(brightness),
        "Contrast": np.log(spread / brightness),
        "Color": np.log(warmth.std((1, 2)) + tint.std((1, 2)) + 0.02),
        "Warmth": warmth.mean((1, 2)),
        "Tint": tint.mean((1, 2)),
        "Sharpness": np.log(edges / spread),
    }
