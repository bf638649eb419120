"""The test split of a data set that has none.

For files it is recorded. An image then stays on its side when others come and go, so no later command tests on what an
earlier one has searched or trained on.
"""

import json
from pathlib import Path

import numpy as np

from faa.data.cache import cache_file
from faa.data.images import Images
from faa.data.splits import hold_out
from faa.errors import InputError
from faa.storage import write_json

TEST_SHARE = 0.2


def draw_test(images: Images, dataset: Path) -> tuple[Images, Images]:
    """Return the training and the test images."""
    _, rows = hold_out(images, TEST_SHARE, np.random.default_rng(0))
    held = np.isin(np.arange(len(images)), rows)
    if not held.any():
        raise InputError("No image can be held out for testing without emptying a class. Add images, or more groups.")
    if images.names is not None:
        # Sides that were drawn with no regard to groups can't be kept once there are some.
        file = cache_file(dataset, "split.json" if images.groups is None else "grouped-split.json")
        sides = _read(file)
        held = _as_recorded(images, held, np.array([sides.get(name, "") for name in images.names]))
        if not held.any():
            raise InputError(f"No test image that {file} records is left. Delete it to draw a new split.")
        updated = sides | dict(zip(images.names, np.where(held, "test", "train").tolist(), strict=True))
        if updated != sides:
            write_json(file, {"format": "faa-split", "version": 1, "sides": updated})
    return images[np.flatnonzero(~held)], images[np.flatnonzero(held)]


def _read(file: Path) -> dict[str, str]:
    try:
        return dict(json.loads(file.read_bytes())["sides"]) if file.exists() else {}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"The record of the test split, {file}, is damaged. Delete it to draw a new one.") from error


def _as_recorded(images: Images, drawn: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """New images take the side of a recorded copy or group mate, else the drawn one. Training wins any conflict."""
    families = images.families()
    held = (drawn | np.isin(families, families[sides == "test"])) & ~np.isin(families, families[sides == "train"])
    orphans = ~np.isin(images.labels, images.labels[~held])  # their class has lost all of its training images
    return held & ~np.isin(families, families[orphans])
