"""Finding the spatial axes of a layer's features, whatever their layout."""

import math

from torch import Tensor


def as_grid(features: Tensor, smallest: int) -> Tensor | None:
    """Return (n, channels, side, side), from that, from channels last, or from tokens whose last ones are the patches.

    None if the features form no square grid with a side of `smallest` or more.
    """
    if features.ndim == 3:
        side = math.isqrt(features.shape[1])
        features = features[:, features.shape[1] - side**2 :].unflatten(1, (side, side)).movedim(3, 1)
    elif features.ndim == 4 and features.shape[1] == features.shape[2] != features.shape[3]:
        features = features.movedim(3, 1)
    return features if features.ndim == 4 and features.shape[2] == features.shape[3] >= smallest else None
