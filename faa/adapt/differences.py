"""How a target's images differ from the training images, measured on their pixels."""

from itertools import takewhile

import numpy as np
import scipy
from numpy.typing import NDArray

from faa.augment.operations import OPERATIONS
from faa.augment.policy import Policy, Step, SubPolicy
from faa.data.images import Images

Values = NDArray[np.float32]

_IMAGES = 256
_CHANCE = 0.003  # of finding one measure different in two samples of one domain
_DARK = 16  # levels, below which a pixel's colour is mostly noise
_NOTICEABLE = {"Brightness": 0.08, "Contrast": 0.15, "Color": 0.2, "Warmth": 0.06, "Tint": 0.05, "Sharpness": 0.15}
_NOTICEABLE_SCALE = 1.25
# What the target looks like, for a positive and a negative difference
_LOOKS = {
    "Brightness": ("brighter", "darker"),
    "Contrast": ("higher in contrast", "lower in contrast"),
    "Color": ("more colourful", "less colourful"),
    "Warmth": ("warmer (more red, less blue)", "cooler (more blue, less red)"),
    "Tint": ("more magenta", "greener"),
    "Sharpness": ("sharper or busier", "blurrier or plainer"),
}


def describe_differences(policy: Policy, train: Images, target: Images) -> str:
    """Describe how the target looks. The scale is read from the policy's signed steps."""
    looks = [_LOOKS[op][gap < 0] for op, gap in differences(train, target).items()]
    matches = matching_sub_policies(policy)
    zooms = [step.magnitude * step.sign for steps in matches for step in steps if step.op == "Scale" and step.sign]
    power = OPERATIONS["Scale"].limit * sum(zooms) / max(len(matches), 1)
    if (times := 1.5 ** abs(power)) >= _NOTICEABLE_SCALE:
        looks.insert(0, f"{'closer' if power > 0 else 'farther away'}, by about {times:.1f} times")
    if not looks:
        return "The target's images look much like the training images."
    return f"Compared with the training images, the target's images are: {'; '.join(looks)}."


def matching_sub_policies(policy: Policy) -> tuple[SubPolicy, ...]:
    """Return the steps that match the target, without the searched and the random ones that follow them.

    Only matching steps have a sign. Blur and Noise can't have one, so they count where no other step comes between.
    """

    def is_matching(step: Step) -> bool:
        return bool(step.sign) or step.op in ("Blur", "Noise")

    matched = (steps for steps in policy.sub_policies if any(step.sign for step in steps))
    return tuple(tuple(takewhile(is_matching, steps)) for steps in matched)


def differences(train: Images, target: Images) -> dict[str, float]:
    """Return the logarithm of the target's ratio for each measure that clearly differs, by the operation for it."""
    ours = _measures(train)
    theirs = _measures(target)
    found = {}
    for op, least in _NOTICEABLE.items():
        gap = float(theirs[op].mean() - ours[op].mean())
        if abs(gap) >= least and scipy.stats.mannwhitneyu(ours[op], theirs[op]).pvalue < _CHANCE:
            found[op] = gap
    return found


def _measures(images: Images) -> dict[str, Values]:
    """Return each image's colour and sharpness statistics as logarithms, so that they vary independently."""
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
