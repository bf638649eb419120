"""Compiled kernels compute in levels, from 0 to 255, whether a pixel's value is a uint8 or a float32 up to 1.

Numba compiles a function once for each type, so `isinstance` costs nothing. It also widens integers and floats to 64
bits at every chance. The casts undo that, which doubles what a vector holds.
"""

from typing import Any

import numpy as np
from numpy import float32, int32

from faa.augment.kernels.jit import jit

WHITE = float32(255)


@jit
def level_of(value: Any) -> float32:
    return float32(value) if isinstance(value, np.uint8) else float32(value) * WHITE


@jit
def whole_level_of(value: Any) -> np.uint8:
    return np.uint8(value) if isinstance(value, np.uint8) else np.uint8(int32(level_of(value) + float32(0.5)))


@jit
def value_of(level: float32, like: Any) -> Any:
    """Convert a level to the type of `like`: clipped and, for a uint8, rounded."""
    level = min(max(level, float32(0)), WHITE)
    return np.uint8(int32(level + float32(0.5))) if isinstance(like, np.uint8) else level / WHITE


@jit
def lerp(start: float32, end: float32, share: float32) -> float32:
    return start + share * (end - start)
