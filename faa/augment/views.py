"""Test-time augmentation: the flips and turns of a square image, over which a prediction is averaged."""

from collections.abc import Callable, Collection
from typing import Literal

from torch import Tensor

View = Literal["Original", "FlipX", "FlipY", "Rotate180", "Rotate90", "Rotate270", "Transpose", "Transverse"]

# On (..., H, W). The most useful come first.
VIEWS: dict[View, Callable[[Tensor], Tensor]] = {
    "Original": lambda images: images,
    "FlipX": lambda images: images.flip(-1),
    "FlipY": lambda images: images.flip(-2),
    "Rotate180": lambda images: images.flip(-2, -1),
    "Rotate90": lambda images: images.mT.flip(-2),
    "Rotate270": lambda images: images.mT.flip(-1),
    "Transpose": lambda images: images.mT,
    "Transverse": lambda images: images.mT.flip(-2, -1),
}


def views_of(symmetries: Collection[str]) -> tuple[View, ...]:
    """Return the group of flips and turns that `symmetries` generate."""
    flips: list[View] = [flip for flip in ("FlipX", "FlipY") if flip in symmetries]
    if "Rotate90" in symmetries:
        return tuple(VIEWS) if flips else ("Original", "Rotate180", "Rotate90", "Rotate270")
    return ("Original", *flips, "Rotate180") if len(flips) == 2 else ("Original", *flips)
