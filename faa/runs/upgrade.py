"""The one place that knows how earlier formats of a training's folder differ from the present one."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from faa.data.decode.decoding import Decoding
from faa.data.decode.source import Source
from faa.data.image_files import suffix_of
from faa.data.images import Images
from faa.data.settings import DatasetLike, DataSettings
from faa.data.split.draw import draw_test_by_order
from faa.data.split.sampling import kept_for_training

_SUFFIXES_OF_FORMAT_1 = (".bmp", ".gif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")


def upgraded_settings(stored: dict[str, Any], version: int) -> dict[str, Any]:
    """Bring the settings of run.json to the present format."""
    if version >= 4 or "architecture" not in stored:
        return stored
    if version == 3:
        return stored | {"unasked": ["splits"]}
    architecture = stored["architecture"]
    return stored | {
        "architecture": architecture | {"film": "blocks", "pooling": "average"},
        "views": ["Original"],
        "decoding": Decoding(
            side=architecture["image_size"], channels=architecture["channels"], fit="crop", legacy=True
        ),
        "unasked": ["classes", "masks", "splits"],
        "has_split_record": version >= 2,
        "has_beta_choice": version >= 2,
    }


def upgraded_weights(weights: dict[str, Tensor], version: int, classes: int) -> dict[str, Tensor]:
    if version < 2:  # FiLM sat inside the network
        weights = {name.replace("network.film.", "film."): value for name, value in weights.items()}
    if version < 3:
        weights = weights | {"thresholds": torch.zeros(classes), "temperature": torch.ones(())}
    return weights


def as_it_was_read(dataset: DatasetLike, decoding: Decoding) -> DatasetLike:
    """Before format 3, only a Dataset's own `classes` named its labels, and a `Subset`'s were numbers."""
    is_numbered = decoding.legacy and hasattr(dataset, "__len__") and not hasattr(dataset, "classes")
    if is_numbered and (isinstance(dataset, Dataset) or hasattr(dataset, "features")):
        return [dataset[row] for row in range(len(dataset))]
    return dataset


def drawn_again(source: Source, settings: DataSettings, fingerprint: str) -> Images | None:
    """Redraw the test split of format 1, which has no record. None if the training images have changed."""
    if "test" in source.splits:
        return source.splits["test"]
    images = replace(source.splits.get("train") or source.splits["validation"], groups=None)
    if images.names is not None:
        images = images[np.array([suffix_of(name) in (*_SUFFIXES_OF_FORMAT_1, "") for name in images.names])]
    held = draw_test_by_order(images)
    train = images[~held]
    unchanged = train[kept_for_training(train.labels, len(source.classes), settings)].fingerprint() == fingerprint
    return images[held] if unchanged else None
