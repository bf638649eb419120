"""One item of a Python data set: its image and its other fields, in the forms that libraries give them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from faa.data.images import as_array
from faa.data.readers.headings import HEADINGS, place_of, plain
from faa.data.settings import LayoutSettings
from faa.errors import InputError


class Item(NamedTuple):
    image: Any
    fields: dict[str, str]  # as a table's cells


def read_item(items: Sequence[Any], row: int, layout: LayoutSettings) -> Item:
    try:
        item = items[row]
        return _from_dict(item, layout) if isinstance(item, Mapping) else Item(item[0], {"label": label_text(item[1])})
    except (TypeError, ValueError, KeyError, IndexError, OSError) as error:
        raise InputError(
            f"Item {row} of the Dataset: {error}. Each must be (image, label) or a dict of those."
        ) from error


def _from_dict(item: Mapping[Any, Any], layout: LayoutSettings) -> Item:
    keys = list(item)
    pictures = [key for key in keys if isinstance(item[key], Image.Image) or getattr(item[key], "ndim", 0) > 1]
    choices = keys if "path" in layout.headings else pictures or keys
    place = 0 if len(choices) == 1 else place_of("path", list(map(str, choices)), layout)
    if place is None:
        raise ValueError(f"can't tell the image among {', '.join(map(str, choices))}; pass columns='path=KEY'")
    image = choices[place]
    label = layout.headings.get("label")
    fields = {
        str(key): label_text(value) if key == label or plain(str(key)) in HEADINGS["label"] else _text(value)
        for key, value in item.items()
        if key != image
    }
    return Item(item[image], fields)


def _text(value: Any) -> str:
    values = as_array(value) if isinstance(value, torch.Tensor | np.ndarray) else None
    return str(values.item() if values is not None and values.size == 1 else "" if value is None else value)[:200]


def label_text(label: Any) -> str:
    if label is None or isinstance(label, str):
        return label or ""
    values = as_array(label).ravel()
    if values.dtype.kind in "OSU" and values.size == 1:
        return str(values.astype(str)[0])
    if values.size == 1 and float(values[0]).is_integer():
        return str(int(values[0]))
    if values.size > 1 and np.count_nonzero(values) == 1 == values.sum():  # one-hot
        return str(values.argmax())
    raise ValueError(f"the label {str(label)[:40]} is not one class's index or name")


def group_text(group: Any) -> str:
    value = group.item() if hasattr(group, "item") else group
    return "" if value is None or value != value else str(value)  # the second is NaN


def are_equal(first: Any, second: Any) -> bool:
    """Compare the pixels of two images. Paths and Hugging Face's undecoded images have none, and count as equal."""
    if first is second or not isinstance(first, Image.Image | np.ndarray | torch.Tensor):
        return True
    return as_array(first).tobytes() == as_array(second).tobytes()
