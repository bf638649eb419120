"""The test split of a data set that has none.

It is drawn from the images' pixels, so it is the same wherever they lie, and one more image moves at most one other.
For files it is also recorded in the cache, and then none moves.
"""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from faa.data.decode.cache import cache_file
from faa.data.decode.perceptual_hashes import phashes_for
from faa.data.images import Images, Mask, first_equal
from faa.data.split.sampling import hold_out
from faa.errors import InputError
from faa.storage import read_stored, write_json

TEST_SHARE = 0.2


class _Record(BaseModel):
    format: str = "faa-split"
    version: int = 2
    location: Any = None  # of the folder or table
    sides: dict[str, str] = {}  # train or test, by the file's name
    by_key: dict[str, str] = {}  # the same by its pixels, which a renamed file keeps; not in version 1


def draw_test(images: Images, location: Path | None, new_labels: Mapping[str, str]) -> Mask:
    """Return which images are for testing. `location` is their folder or table."""
    held = _drawn(images)
    if location is not None:
        # Sides that were drawn with no regard to groups, or for other classes, can't be kept.
        variant = "" if images.groups is None else "grouped-"
        variant += (
            f"{hashlib.sha256(ascii(sorted(new_labels.items())).encode()).hexdigest()[:8]}-" if new_labels else ""
        )
        held = _recorded(images, held, location, f"{variant}split.json")
    if not held.any():
        raise InputError(
            "No image can be held out for testing: each class is one image, the near-duplicates of one, or one group. "
            "Add images or groups, give a test split, or pass --ignore-copies."
        )
    return held


def draw_test_by_order(images: Images) -> Mask:
    """The draw for images that never change, which `digits` and run folders of format 1 rest on."""
    first = first_equal(images.hashes())
    distinct = np.unique(first)
    priorities = np.random.default_rng(0).random(len(images))
    _, rows = hold_out(replace(images, clusters=first)[distinct], TEST_SHARE, priorities[distinct])
    held = np.isin(first, distinct[rows])
    # A copy under another label goes where its twin goes, and may be all that its class has.
    return held & ~np.isin(first, first[~np.isin(images.labels, images.labels[~held])])


def _drawn(images: Images) -> Mask:
    """Draw the split with identical images counted once, so that many of one don't take their class's quota."""
    assert images.clusters is not None
    keys = phashes_for(images)["key"]
    priorities = keys % 2**32 / 2**32
    if images.groups is not None:
        priorities = np.array(
            [
                _priority_of(group) if group else priority
                for group, priority in zip(images.groups, priorities, strict=True)
            ]
        )
    order = np.lexsort((images.labels, keys))  # a cluster goes by its first image, which must not depend on names
    identities = zip(*(each[order].tolist() for each in (keys, images.labels, images.clusters)), strict=True)
    distinct = order[np.unique(first_equal(list(identities)))]
    _, rows = hold_out(images[distinct], TEST_SHARE, priorities[distinct])
    return np.isin(images.clusters, images.clusters[distinct[rows]])


def _priority_of(group: str) -> float:
    return int.from_bytes(hashlib.sha256(group.encode(errors="backslashreplace")).digest()[:4]) / 2**32


def _recorded(images: Images, drawn: Mask, location: Path, suffix: str) -> Mask:
    assert images.names is not None
    file = cache_file(location, suffix)
    keys = [f"{key:016x}" for key in phashes_for(images)["key"].tolist()]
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
    """The latest record of a folder that is gone, and had much the same images."""
    others = file.parent.glob(f"{'?' * 16}-{suffix}")
    for other in sorted(others, key=lambda other: other.stat().st_mtime, reverse=True)[:20]:
        with suppress(InputError):  # its own data set will say so
            record = _read(other)
            moved = record.location and not Path(record.location).exists()
            if moved and 3 * len(keys & record.by_key.keys()) > 2 * len(keys | record.by_key.keys()):
                return record
    return _Record()


def _as_recorded(images: Images, drawn: Mask, sides: NDArray[np.str_]) -> Mask:
    """Keep recorded sides. A new image takes its cluster's, where training wins, and else the drawn one."""
    clusters = images.clusters
    assert clusters is not None
    learned = np.isin(clusters, clusters[sides == "train"])
    held = (sides == "test") | ((drawn | np.isin(clusters, clusters[sides == "test"])) & ~learned)
    orphans = ~np.isin(images.labels, images.labels[~held])  # their class has lost all of its training images
    held &= ~np.isin(clusters, clusters[orphans])
    # Test images whose cluster is in training flatter the score. Where that is most of them, the record is of no use.
    return held if 2 * (held & ~learned).sum() > drawn.sum() else drawn
