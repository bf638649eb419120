"""A user's own `torch.utils.data.Dataset` of (image, class index) pairs."""

import operator
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, IterableDataset

from faa.data.decoding import Sides, to_array
from faa.data.images import Images, Source
from faa.errors import InputError
from faa.images import to_8_bit


def read_dataset(dataset: Dataset[Any], sides: Sides) -> Source:
    """Read every item once. Unlike in a folder, grey images keep one channel, as their owner's model expects."""
    if isinstance(dataset, DataLoader):
        raise InputError("Pass the Dataset itself, such as loader.dataset, and not a DataLoader.")
    rows: Any = dataset
    items = rows if isinstance(dataset, IterableDataset) else (rows[index] for index in range(len(rows)))
    arrays, labels, side = [], [], 0
    for index, item in enumerate(items):
        try:
            image, label = _as_pillow(item[0]), operator.index(item[1])
        except (TypeError, ValueError, KeyError, IndexError) as error:
            raise InputError(
                f"Item {index} of the Dataset: {error}. Each must be (image, class index), the image a PIL image, or a "
                "uint8 or [0, 1] float tensor of shape (C, H, W) that has not been normalised."
            ) from error
        side = side or sides.typical([image.size])
        arrays.append(to_array(image, side, image.mode))
        labels.append(label)
    if len(set(labels)) < 2 or min(labels) < 0:
        raise InputError("The Dataset needs images of two or more classes, numbered from 0.")
    names = list(getattr(dataset, "classes", ()))
    classes = tuple(map(str, names if len(names) > max(labels) else range(max(labels) + 1)))
    pixels = np.ascontiguousarray(np.broadcast_arrays(*arrays))
    return Source(classes, {"train": Images(pixels, np.array(labels))})


def _as_pillow(image: Any) -> Image.Image:
    if isinstance(image, Image.Image):
        return to_8_bit(image)
    tensor = torch.as_tensor(image).detach().cpu()
    if tensor.ndim != 3 or len(tensor) not in (1, 3):
        raise ValueError(f"the image has shape {tuple(tensor.shape)}")
    levels = (tensor.float() * 255).round() if tensor.is_floating_point() else tensor
    if not (levels.min() >= 0 and levels.max() <= 255):
        raise ValueError(f"the image runs from {tensor.min():.3g} to {tensor.max():.3g}")
    return Image.fromarray(levels.byte().permute(1, 2, 0).squeeze(2).numpy())
