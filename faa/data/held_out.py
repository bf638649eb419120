"""The test split of a data set that has none.

It is drawn from the images' pixels, so it is the same wherever they lie, and one more image moves at most one other.
For files it is also recorded in the cache, and then none moves.
"""

import hashlib
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from faa.data.cache import cache_file
from faa.data.copies import Mask
from faa.data.images import Images, first_equal
from faa.data.splits import hold_out
from faa.errors import InputError
from faa.storage import read_stored, write_json

TEST_SHARE = 0.2


class _Record(BaseModel):
    format: str = "faa-split"
    version: int = 2
    location: Any = None  # of the folder or table
    sides: dict[str, str] = {}  # train or test, by the file's name
    by_key: dict[str, str] = {}  # the same by its pixels, which a renamed file keeps; not in version 1


def draw_test(images: Images, location: Path | None) -> Mask:
    """Which images are for testing. `location` is their folder or table."""
    held = _drawn(images)
    if location is not None:
        held = _recorded(images, held, location)
    if not held.any():
        raise InputError(
            "No image can be held out for testing: each class is one image, the copies of one, or one group. "
            "Add images or groups, or give a test split."
        )
    return held


def draw_test_by_order(images: Images) -> Mask:
    """The draw for images that never change, which `digits` and run folders of format 1 rest on."""
    exact = replace(images, families=first_equal(images.hashes()))
    _, rows = hold_out(exact, TEST_SHARE, np.random.default_rng(0).random(len(images)))
    return np.isin(np.arange(len(images)), rows)


def _drawn(images: Images) -> Mask:
    assert images.families is not None
    keys = images.signed()["key"]
    order = np.argsort(keys, kind="stable")  # a family goes by its first image, which must not depend on names
    lots = keys % 2**32 / 2**32
    if images.groups is not None:
        lots = np.array([_lot_of(group) if group else lot for group, lot in zip(images.groups, lots, strict=True)])
    # A picture that makes up half of its class would make up nearly all of that class's score.
    lots[2 * np.bincount(images.families)[images.families] > np.bincount(images.labels)[images.labels]] += 1
    _, rows = hold_out(images[order], TEST_SHARE, lots[order])
    return np.isin(np.arange(len(images)), order[rows])


def _lot_of(group: str) -> float:
    return int.from_bytes(hashlib.sha256(group.encode(errors="backslashreplace")).digest()[:4]) / 2**32


def _recorded(images: Images, drawn: Mask, location: Path) -> Mask:
    assert images.names is not None
    # Sides that were drawn with no regard to groups can't be kept once there are some.
    suffix = "split.json" if images.groups is None else "grouped-split.json"
    file = cache_file(location, suffix)
    keys = [f"{key:016x}" for key in images.signed()["key"].tolist()]
    record = _read(file) if file.exists() else _from_before_a_move(file, suffix, set(keys))
    sides = [record.by_key.get(key) or record.sides.get(name, "") for key, name in zip(keys, images.names, strict=True)]
    held = _as_recorded(images, drawn, np.array(sides))
    sides = np.where(held, "test", "train").tolist()
    updated = _Record(
        location=os.path.realpath(location),
        sides=record.sides | dict(zip(images.names, sides, strict=True)),
        by_key=record.by_key | dict(zip(keys, sides, strict=True)),
    )
    if updated != record or not file.exists():
        write_json(file, vars(updated))
    return held


def _read(file: Path) -> _Record:
    return read_stored(file, _Record, "Delete it to draw the test split again.")


def _from_before_a_move(file: Path, suffix: str, keys: set[str]) -> _Record:
    """The latest record of a place that is gone, and had much the same images."""
    others = file.parent.glob(f"{'?' * 16}-{suffix}")
    for other in sorted(others, key=lambda other: other.stat().st_mtime, reverse=True)[:20]:
        with suppress(InputError):  # its own data set will say so
            record = _read(other)
            moved = record.location and not Path(record.location).exists()
            if moved and 3 * len(keys & record.by_key.keys()) > 2 * len(keys | record.by_key.keys()):
                return record
    return _Record()


def _as_recorded(images: Images, drawn: Mask, sides: NDArray[np.str_]) -> Mask:
    """A new image takes the side of its family, where training wins, and else the drawn one."""
    families = images.families
    assert families is not None
    learned = np.isin(families, families[sides == "train"])
    held = (sides == "test") | ((drawn | np.isin(families, families[sides == "test"])) & ~learned)
    orphans = ~np.isin(images.labels, images.labels[~held])  # their class has lost all of its training images
    held &= ~np.isin(families, families[orphans])
    # Test images with family in training are left out of scores. Where that is most of them, the record is of no use.
    return held if 2 * (held & ~learned).sum() > drawn.sum() else drawn
