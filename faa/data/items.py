"""One item of a Python data set: its image and its label, in the forms that libraries give them."""

import io
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image

from faa.data.decoding import Decoding
from faa.data.depth import Frame, as_deep
from faa.data.headings import HEADINGS, place_of, plain
from faa.data.settings import LayoutSettings


def parts_of(item: Any, layout: LayoutSettings) -> tuple[Any, dict[str, str]]:
    """The image, and the other fields as a table's cells."""
    if not isinstance(item, Mapping):
        return item[0], {"label": _label_text(item[1])}
    keys = list(item)
    pictures = [key for key in keys if isinstance(item[key], Image.Image) or getattr(item[key], "ndim", 0) > 1]
    choices = keys if "path" in layout.headings else pictures or keys
    place = 0 if len(choices) == 1 else place_of("path", list(map(str, choices)), layout)
    if place is None:
        raise ValueError(f"can't tell the image among {', '.join(map(str, choices))}; pass columns='path=KEY'")
    image = choices[place]
    label = layout.headings.get("label")
    cells = {
        str(key): _label_text(value) if key == label or plain(str(key)) in HEADINGS["label"] else _text(value)
        for key, value in item.items()
        if key != image
    }
    return item[image], cells


def _text(value: Any) -> str:
    values = _as_array(value) if isinstance(value, torch.Tensor | np.ndarray) else None
    return str(values.item() if values is not None and values.size == 1 else "" if value is None else value)[:200]


def _label_text(label: Any) -> str:
    if label is None or isinstance(label, str):
        return label or ""
    values = _as_array(label).ravel()
    if values.dtype.kind in "OSU" and values.size == 1:
        return str(values.astype(str)[0])
    if values.size == 1 and float(values[0]).is_integer():
        return str(int(values[0]))
    if values.size > 1 and np.count_nonzero(values) == 1 == values.sum():  # one-hot
        return str(values.argmax())
    raise ValueError(f"the label {str(label)[:40]} is not one class's index or name")


def _as_array(values: Any) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        return (values.float() if values.is_floating_point() else values).numpy()
    return np.asarray(values)


def frame_of(image: Any, decoding: Decoding) -> Frame:
    if isinstance(image, Mapping):  # Hugging Face's, with decoding turned off
        image = Image.open(io.BytesIO(image["bytes"])) if image.get("bytes") else image["path"]
    if isinstance(image, str | os.PathLike):
        return decoding.open(os.fspath(image), 2 * decoding.side)[0]
    if isinstance(image, Image.Image):
        return decoding.frame_of(image)
    values = _channels_last(_as_array(image), first_by_habit=isinstance(image, torch.Tensor))
    if values.dtype.kind in "bf":
        values = _float_levels(values.astype(np.float32))
    elif values.dtype != np.uint8 and not decoding.legacy:
        return as_deep(values[..., :3])
    pixels = values.astype(np.uint8)
    return decoding.frame_of(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))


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
