"""The models of light and lens that both kinds of kernel share.

Each function takes floats, or arrays (n,). A mix is (..., 3, 3), and maps a column of red, green and blue to another.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Mix = Callable[[Any], NDArray[np.float64]]

NOISE_SIDE = 251  # pixels, after which the pattern repeats

# Optical densities of haematoxylin, eosin and DAB, as columns (Ruifrok and Johnston, 2001)
_STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]]).T
_UNMIXING = np.linalg.inv(_STAINS)
_GREY_PART = np.full((3, 3), 1 / 3)
_QUARTER_TURN = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / 3**0.5


def hue(degrees: Any) -> NDArray[np.float64]:
    """A turn about the axis of greys."""
    angle = np.radians(degrees)[..., None, None]
    return _GREY_PART + np.cos(angle) * (np.eye(3) - _GREY_PART) + np.sin(angle) * _QUARTER_TURN


def warmth(stops: Any) -> NDArray[np.float64]:
    """Red gains on blue."""
    return _gains(stops, (0.5, 0, -0.5))


def tint(stops: Any) -> NDArray[np.float64]:
    """Magenta gains on green."""
    return _gains(stops, (1 / 3, -2 / 3, 1 / 3))


def _gains(stops: Any, shares: tuple[float, float, float]) -> NDArray[np.float64]:
    return np.eye(3) * 2 ** np.multiply.outer(stops, shares)[..., None]


def stain(stops: Any, u: Any, v: Any) -> NDArray[np.float64]:
    """A mix of optical densities. How the change falls on the three stains is a point on a sphere, at (u, v)."""
    height = 2 * u - 1
    radius = np.sqrt(1 - height**2)
    direction = np.stack([height, radius * np.cos(2 * np.pi * v), radius * np.sin(2 * np.pi * v)], -1)
    strengths = 2 ** (np.asarray(stops)[..., None] * direction)
    return (_STAINS * strengths[..., None, :]) @ _UNMIXING


@cache
def noise() -> NDArray[np.float32]:
    """Standard normal grain. NumPy promises never to change this generator's numbers."""
    return np.random.RandomState(0).standard_normal((NOISE_SIDE, NOISE_SIDE)).astype(np.float32)
