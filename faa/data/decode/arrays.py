"""From an image as Python holds it to a frame."""

import io
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image

from faa.data.decode.decoding import Decoding, Original
from faa.data.decode.depth import as_high_depth
from faa.data.images import as_array


def original_of(image: Any, decoding: Decoding) -> Original:
    if isinstance(image, Mapping):  # Hugging Face's, with decoding turned off
        image = Image.open(io.BytesIO(image["bytes"])) if image.get("bytes") else image["path"]
    if isinstance(image, str | os.PathLike):
        return decoding.open(os.fspath(image), 2 * decoding.side)
    if not isinstance(image, Image.Image):
        values = _channels_last(as_array(image), first_by_habit=isinstance(image, torch.Tensor))
        if values.dtype.kind in "bf":
            values = _float_levels(values.astype(np.float32))
        elif values.dtype != np.uint8 and not decoding.legacy:
            return Original(as_high_depth(values[..., :3]), (values.shape[1], values.shape[0]), " deep")
        pixels = values.astype(np.uint8)
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    return decoding.original_of(image)


def _channels_last(values: np.ndarray, first_by_habit: bool) -> np.ndarray:
    if values.ndim == 2 and values.size:
        return values[..., None]
    if values.ndim == 3 and values.size:
        first = values.shape[0] in (1, 3)
        last = values.shape[2] in (1, 3)
        if first and (first_by_habit or not last):
            return values.transpose(1, 2, 0)
        is_rgba = values.shape[2] == 4 and values.dtype == np.uint8 and values[..., 3].max() == 255
        if last or is_rgba:
            return values
    raise ValueError(f"the image has shape {values.shape}, and faa takes one or three channels")


def _float_levels(values: np.ndarray) -> np.ndarray:
    levels = (values * 255).round()
    if not (levels.min() >= 0 and levels.max() <= 255):
        raise ValueError(f"the image runs from {values.min():.3g} to {values.max():.3g}")
    return levels
