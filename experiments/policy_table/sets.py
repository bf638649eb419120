"""The eight data sets, each in three parts: one to train on, one to choose defaults on, and one to report."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from faa.data.decode.decoding import Decoding
from faa.data.images import Images, first_equal
from faa.data.loading import load_data
from faa.data.readers.named import NAMES
from faa.data.settings import DataSettings
from faa.data.split.sampling import proportional_subset
from faa.progress import Progress

_PHOTO_SIDE = 64
_MOST_IMAGES = 1000  # to train on: few enough for the network to overfit


class Parts(NamedTuple):
    train: Images
    tuning: Images
    test: Images


def _root() -> Path:
    return Path(os.environ["FAA_DATA"])


def _by_name(images: Images) -> Images:
    """Files, in the order of their classes and names, so that the draws below don't depend on faa's own order."""
    return images if images.phashes is None else images[np.lexsort((images.names, images.labels))]


def _thumbnails(name: str, subset: int | None = None) -> Parts:
    """Even test images are for tuning, and odd ones are reported."""
    settings = DataSettings(image_size=32, subset=subset)
    data = load_data(name if name in NAMES else _root() / name, settings, Progress())
    train, test = (Images(np.asarray(images.pixels), images.labels) for images in (_by_name(data.train), data.test))
    return Parts(train, test[0::2], test[1::2])


def _read(files: Sequence[Path], labels: Sequence[str], groups: Sequence[str] | None = None) -> Images:
    decoding = Decoding(side=_PHOTO_SIDE)
    pixels = np.stack([decoding.read(str(file)) for file in files])
    _, indices = np.unique(labels, return_inverse=True)
    return Images(pixels, indices, groups=None if groups is None else np.array(groups, object))


def _split(images: Images, size: int) -> tuple[Images, Images]:
    """`size` images in the classes' proportions, and the rest."""
    chosen = np.isin(np.arange(len(images)), proportional_subset(images.labels, size, np.random.default_rng(0)))
    return images[chosen], images[~chosen]


def _clothing() -> Parts:
    files = sorted((_root() / "clothing").glob("*/*/*"))
    images = _read(files, [file.parent.name for file in files])
    is_train = np.array([file.parent.parent.name == "train" for file in files])
    return Parts(*_split(images[is_train], 1500), images[~is_train])


def _neu() -> Parts:
    files = sorted((_root() / "neu" / "IMAGES").glob("*.jpg"))
    train, rest = _split(_read(files, [file.stem.rpartition("_")[0] for file in files]), 300)
    return Parts(train, *_split(rest, 570))


def _elpv() -> Parts:
    folder = _root() / "elpv"
    table = pd.read_csv(folder / "labels.csv", sep=r"\s+", names=["path", "label"], usecols=[0, 1], dtype=str)
    train, rest = _split(_read([folder / path for path in table.path], table.label), 1312)
    return Parts(train, *_split(rest, 656))


def _magnetic_tiles() -> Parts:
    folder = _root() / "magnetic-tiles"
    table = pd.read_csv(folder / "magnetic-tiles.csv")
    images = _read([folder / path for path in table.path], table.label, table.group)
    train = images[(table.split == "train").to_numpy()]
    held = _whole_groups(train, 0.25)
    return Parts(train[~held], train[held], images[(table.split == "test").to_numpy()])


def _whole_groups(images: Images, share: float) -> np.ndarray:
    """In random order, take each group that brings the classes nearer to `share`."""
    groups = first_equal(images.groups.tolist())
    priorities = np.random.default_rng(0).random(len(images))
    totals = np.bincount(images.labels)

    def error(held: np.ndarray) -> float:
        return ((images[held].counts(len(totals)) / totals - share) ** 2).sum()

    held = np.zeros(len(images), bool)
    for group in sorted(set(groups), key=priorities.__getitem__):
        held = min(held, held | (groups == group), key=error)
    return held


SETS: dict[str, Callable[[], Parts]] = {
    "cifar10": lambda: _thumbnails("cifar10", 1000),
    "blood-cells": lambda: _thumbnails("blood-cells"),
    "eurosat": lambda: _thumbnails("eurosat"),
    "fashion-mnist": lambda: _thumbnails("fashion-mnist", 2000),
    "clothing": _clothing,
    "neu": _neu,
    "elpv": _elpv,
    "magnetic-tiles": _magnetic_tiles,
}
LARGER_SETS: dict[str, Callable[[], Parts]] = {"cifar10-4000": lambda: _thumbnails("cifar10", 4000)}


@cache
def parts_of(name: str) -> Parts:
    if name in LARGER_SETS:
        return LARGER_SETS[name]()
    parts = SETS[name]()
    return parts._replace(train=_split(parts.train, _MOST_IMAGES)[0])
