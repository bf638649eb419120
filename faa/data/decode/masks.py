"""From masks as people store them to the `Masks` of square images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from faa.data.image_files import Size, upright
from faa.data.images import as_array
from faa.data.targets import Masks
from faa.errors import InputError

MOST_CLASSES = 256
_TRANSPARENT = -1
_COLOUR = 2**24  # is added to a colour's code, which parts it from the ids


def read_mask(mask: Any, side: int) -> tuple[NDArray[np.float64], Size]:
    """Return a code for each pixel, (side, side), and the mask's own size. Raises ValueError if it isn't one."""
    if isinstance(mask, Image.Image):
        mask = upright(mask).convert("L") if mask.mode == "1" else upright(mask)
    values = as_array(mask)
    if values.ndim == 2:
        values = values[..., None]
    elif values.ndim == 3 and values.shape[0] < values.shape[2]:
        values = np.moveaxis(values, 0, 2)
    if values.ndim != 3:
        raise ValueError(f"a mask of shape {values.shape}")
    height, width, _ = values.shape
    rows, columns = ((2 * np.arange(side) + 1) * length // (2 * side) for length in (height, width))
    is_picture = isinstance(mask, Image.Image)
    return _codes(values[rows[:, None], columns].astype(np.float64), is_picture), (width, height)


def _codes(values: NDArray[np.float64], is_picture: bool) -> NDArray[np.float64]:
    """`values` are (H, W, C): ids, colours, or a plane for each class."""
    channels = values.shape[2]
    if is_picture and channels in (2, 4):
        return np.where(values[..., -1] > 127, _codes(values[..., :-1], is_picture), _TRANSPARENT)
    if channels == 1:
        return values[..., 0]
    if channels == 3 and (is_picture or values.max() > 1):
        is_grey = np.ptp(values, axis=2) == 0
        return np.where(is_grey, values[..., 0], _COLOUR + values @ [2**16, 2**8, 1])
    return np.dstack([np.full(values.shape[:2], 0.5), values]).argmax(2).astype(np.float64)


def masks_of(codes: Sequence[NDArray[np.float64]], sizes: Sequence[Size], of_images: Sequence[Size]) -> Masks:
    """`sizes` are the masks' own, and `of_images` those of their images."""
    for size, of_image in zip(sizes, of_images, strict=True):
        if abs(size[0] * of_image[1] / (size[1] * of_image[0]) - 1) > 0.05:
            raise InputError(
                f"A mask of {size[0]} × {size[1]} px doesn't fit its image of {of_image[0]} × {of_image[1]}. "
                "Crop and turn both alike."
            )
    stacked = np.stack(codes)
    found, counts = np.unique(stacked, return_counts=True)
    if _is_blurred_binary(found, counts):
        found = np.array([0, found[-1]])
        stacked = (stacked > found[-1] / 2) * found[-1]
    if len(found) > MOST_CLASSES:
        raise InputError(
            f"The masks hold {len(found):,} different values, and a search takes up to {MOST_CLASSES} classes. "
            "Check that masks and images aren't swapped. Save masks as PNG, and resize them by the nearest pixel."
        )
    return Masks(np.searchsorted(found, stacked).astype(np.uint8), tuple(map(_name, found.tolist())), "masks")


def _is_blurred_binary(found: NDArray[np.float64], counts: NDArray[np.int64]) -> bool:
    """Whether the values are those of a black and white mask after JPEG or antialiasing."""
    white = found[-1]
    is_light = found > 0.9 * white
    is_clear = is_light | (found < 0.1 * white)
    return bool(white in (1, 255) and is_light.sum() > 2 and counts[is_clear].sum() > 0.8 * counts.sum())


def _name(code: float) -> str:
    if code == _TRANSPARENT:
        return "transparent"
    return f"#{int(code) - _COLOUR:06x}" if code >= _COLOUR else f"{code:g}"
