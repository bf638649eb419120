"""Small data sets with masks or boxes, and loading them as a search does."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image

from faa.data.annotated import load_annotated
from faa.data.decode.decoding import Sides
from faa.data.settings import AnnotatedSettings
from faa.progress import Progress

SIDE = 32


def grain(rng):
    return rng.integers(40, 110, (SIDE, SIDE, 3), dtype=np.uint8)


def shadows(count=100):
    """Class 2 is a bright bar, and class 1 the rows under it, which look like the background."""
    rng = np.random.default_rng(0)
    pairs = []
    for _ in range(count):
        image, mask = grain(rng), np.zeros((SIDE, SIDE), np.uint8)
        for top, left in rng.integers(2, 22, (2, 2)):
            mask[top + 2 : top + 5, left : left + 8] = 1
            image[top : top + 2, left : left + 8] = 250
        pairs.append((image, mask))
    return pairs


def squares(count=100):
    rng = np.random.default_rng(0)
    items = []
    for _ in range(count):
        image = grain(rng)
        corners = rng.integers(0, 24, (rng.integers(0, 4), 2))
        labels = rng.integers(0, 2, len(corners))
        for (left, top), label in zip(corners, labels, strict=True):
            image[top : top + 8, left : left + 8, label] = 250
        boxes = torch.tensor(np.c_[corners, corners + 8]).float()
        items.append((image, {"boxes": boxes, "labels": torch.tensor(labels)}))
    return items


def load(dataset, side=SIDE, **settings):
    return load_annotated(
        dataset, AnnotatedSettings(**settings), Progress(), lambda _: Sides(side, side), Path("x")
    ).data


def write_pairs(pairs, suffix="png"):
    for folder in ("images", "masks"):
        Path(folder).mkdir()
    for number, (image, mask) in enumerate(pairs):
        Image.fromarray(image).save(f"images/{number}.png")
        Image.fromarray(mask).save(f"masks/{number}.{suffix}")
