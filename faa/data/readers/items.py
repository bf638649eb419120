"""One item of a Python data set: its image and its other fields, in the forms that libraries give them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from faa.data.images import as_array
from faa.data.readers.headings import HEADINGS, column_of, plain
from faa.data.settings import LayoutSettings
from faa.errors import ONLY_CLASSIFIERS, InputError

MASK_KEYS = ("mask", "masks", "annotation", "segmentation", "seg")
BOX_KEYS = ("boxes",)


class Item(NamedTuple):
    image: Any
    fields: dict[str, str]  # as a table's cells


class NotAClassError(InputError):
    """An item has another kind of target, which only a search takes."""


@contextmanager
def reading_item(row: int) -> Iterator[None]:
    try:
        yield
    except NotAClassError as error:
        raise NotAClassError(f"Item {row} of the Dataset: {error}. {ONLY_CLASSIFIERS}") from error
    except InputError:
        raise
    except (TypeError, ValueError, KeyError, IndexError, OSError) as error:
        raise InputError(
            f"Item {row} of the Dataset: {error}. Each must be (image, label) or a dict of those."
        ) from error


def read_item(items: Sequence[Any], row: int, layout: LayoutSettings) -> Item:
    with reading_item(row):
        item = items[row]
        return _from_dict(item, layout) if isinstance(item, Mapping) else Item(item[0], {"label": label_text(item[1])})


def image_key(item: Mapping[Any, Any], layout: LayoutSettings) -> Any:
    keys = list(item)
    pictures = [key for key in keys if isinstance(item[key], Image.Image) or getattr(item[key], "ndim", 0) > 1]
    choices = keys if "path" in layout.headings else pictures or keys
    index = 0 if len(choices) == 1 else column_of("path", list(map(str, choices)), layout)
    if index is None:
        raise ValueError(f"can't tell the image among {', '.join(map(str, choices))}; pass columns='path=KEY'")
    return choices[index]


def _from_dict(item: Mapping[Any, Any], layout: LayoutSettings) -> Item:
    image = image_key(item, layout)
    keys = [plain(str(key)) for key in item]
    has_label = "label" in layout.headings or not set(keys).isdisjoint(HEADINGS["label"])
    if not has_label and not set(keys).isdisjoint((*MASK_KEYS, *BOX_KEYS, "objects")):
        raise NotAClassError("it has a mask or boxes, and no label")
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
    is_dict = isinstance(label, Mapping) or (
        isinstance(label, list) and any(isinstance(each, Mapping) for each in label)
    )
    values = np.zeros(0) if is_dict else as_array(label).ravel()
    if values.dtype.kind in "OSU":
        if values.size == 1:
            return str(values.astype(str)[0])
    elif values.size == 1 and float(values[0]).is_integer():
        return str(int(values[0]))
    elif values.size > 1 and np.count_nonzero(values) == 1 == values.sum():  # one-hot
        return str(values.argmax())
    raise NotAClassError(f"the label {str(label)[:40]} is not one class's index or name")


def group_text(group: Any) -> str:
    value = group.item() if hasattr(group, "item") else group
    return "" if value is None or value != value else str(value)  # the second is NaN


def are_equal(first: Any, second: Any) -> bool:
    """Compare the pixels of two images. Paths and Hugging Face's undecoded images have none, and count as equal."""
    if first is second or not isinstance(first, Image.Image | np.ndarray | torch.Tensor):
        return True
    return as_array(first).tobytes() == as_array(second).tobytes()
