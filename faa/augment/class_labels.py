"""The labels in a transform's input, for a policy that has limits for its classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faa.augment.inputs import Part, Sample
from faa.augment.program import UNKNOWN
from faa.errors import InputError

_LABEL_KEYS = ("label", "labels", "target", "targets", "y", "class")


def labels_in(sample: Sample, classes: Sequence[str]) -> NDArray[np.int64]:
    """Return each row's index into `classes`. Beside masks and boxes, labels are those of objects, and don't count."""
    count = 1 if sample.count is None else sample.count
    parts = [] if sample.targets or not classes else _label_parts(sample.others)
    if not parts:
        return np.full(count, UNKNOWN)
    values = [_plain(part.value) for part in parts]
    if len(parts) == 1 and parts[0].row is None and sample.count is not None:
        values = values[0] if isinstance(values[0], list) else values
    if len(values) != count:
        raise InputError(f"{parts[0].name} has {len(values)} label(s) for {count} image(s).")
    return np.array([_index(value, classes) for value in values], np.int64)


def _label_parts(others: list[Part]) -> list[Part]:
    """Find the labels: under a usual key, or after the image."""
    for key in (*_LABEL_KEYS, 1):
        if parts := [part for part in others if part.path[:1] == (key,) and part.value is not None]:
            return parts
    if numbers := [part for part in others if not isinstance(part.value, str | None)]:
        raise InputError(f"The policy has limits for its classes. If {numbers[0].name} is the label, call it 'label'.")
    return []


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else list(value) if isinstance(value, tuple) else value


def _index(label: Any, classes: Sequence[str]) -> int:
    if isinstance(label, list) and len(label) == 1:
        return _index(label[0], classes)
    if isinstance(label, list) and sorted(label) == [0] * (len(classes) - 1) + [1]:
        return label.index(1)
    if isinstance(label, int | float) and float(label).is_integer():
        label = int(label)
        if not all(name.isdecimal() for name in classes) and 0 <= label < len(classes):
            return label
        names = [name for name in classes if name.isdecimal() and int(name) == label]
        label = names[0] if names else label
    if label not in classes:
        raise InputError(
            f"The policy has limits for its classes, and the label {label!r:.60} is none of them: give a name, "
            "an index or a one-hot vector. With no label, an image gets what is safe for all classes."
        )
    return classes.index(label)
