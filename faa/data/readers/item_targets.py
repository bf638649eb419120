"""The targets of a Python data set's items, where those aren't classes."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from faa.data.decode.masks import MOST_CLASSES, masks_of, read_mask
from faa.data.image_files import Size
from faa.data.images import as_array
from faa.data.readers.headings import HEADINGS, plain
from faa.data.readers.items import BOX_KEYS, MASK_KEYS, image_key
from faa.data.settings import LayoutSettings
from faa.data.targets import Boxes, Targets
from faa.errors import InputError

Kind = Literal["vector", "mask", "boxes"]

_FAR_OUTSIDE = 1.2  # times the side
_KINDS = (
    "A target is a class, several labels, numbers, a mask of the image's shape, or torchvision's "
    "tv_tensors.BoundingBoxes"
)


class Annotation(NamedTuple):
    kind: Kind
    value: Any  # a mask is already `read_mask`'s result
    labels: Any = None  # of boxes


def image_of(item: Any, layout: LayoutSettings) -> Any:
    return item[image_key(item, layout)] if isinstance(item, Mapping) else item[0]


def annotation_of(item: Any, layout: LayoutSettings, side: int) -> Annotation:
    """Return an item's target. Boxes come before a mask, since beside them a policy fills borders with grey."""
    from torchvision import tv_tensors  # which takes seconds, and a search on classes needs none of it

    fields = _fields(item, layout)
    label = next((fields[key] for key in HEADINGS["label"] if key in fields), None)
    for key, value in fields.items():
        if isinstance(value, tv_tensors.BoundingBoxes) or key in BOX_KEYS:
            return Annotation("boxes", value, None if label is value else label)
    if unknown := [key for key in fields if "box" in key]:
        raise InputError(f"The format of the Dataset's {unknown[0]} is unknown. {_KINDS}.")
    masks = (value for key, value in fields.items() if isinstance(value, tv_tensors.Mask) or key in MASK_KEYS)
    value = next(masks, fields.get("", label))
    values = as_array(value)
    if isinstance(value, tv_tensors.KeyPoints) or values.dtype == object:
        raise InputError(f"The Dataset's targets are of no kind that a search takes. {_KINDS}.")
    is_vector = values.squeeze().ndim < 2
    if values.ndim == 2 and (values.shape[1] == 4 or (values.shape[1] <= 5 and not is_vector)):
        raise InputError(f"A target of shape {values.shape} may be boxes, whose format is unknown. {_KINDS}.")
    if is_vector:
        return Annotation("vector", values.ravel())
    return Annotation("mask", read_mask(value, side))


def _fields(item: Any, layout: LayoutSettings) -> dict[str, Any]:
    """Return all fields but the image, by their normalised keys, with nested dicts flattened."""
    if not isinstance(item, Mapping):
        fields = dict(zip(("", "labels"), item[1:], strict=False))
    elif "label" in layout.headings:
        fields = {"": item[layout.headings["label"]]}
    else:
        image = image_key(item, layout)
        fields = {key: value for key, value in item.items() if key != image}
    opened = (value.items() if isinstance(value, Mapping) else [(key, value)] for key, value in fields.items())
    return {plain(str(key)): value for entries in opened for key, value in entries}


def targets_of(annotations: Sequence[Annotation], sizes: Sequence[Size], regression: bool) -> Targets:
    """`sizes` are those of the images."""
    if len(kinds := {annotation.kind for annotation in annotations}) > 1:
        raise InputError(f"The Dataset's targets are of several kinds: {', '.join(sorted(kinds))}. Give one.")
    values = [annotation.value for annotation in annotations]
    if "mask" in kinds:
        codes, own_sizes = zip(*values, strict=True)
        return masks_of(codes, own_sizes, sizes)
    return _boxes(annotations, sizes) if "boxes" in kinds else _vectors(values, regression)


def _vectors(vectors: list[np.ndarray], regression: bool) -> Targets:
    """Build vector targets. Numbers become quantiles, so that neither their units nor an outlier matter."""
    if len({len(vector) for vector in vectors}) > 1 or vectors[0].dtype.kind in "SU":  # lists of labels
        names = np.unique(np.concatenate([vector for vector in vectors if len(vector)]))
        table = pd.DataFrame([np.isin(names, vector) for vector in vectors], columns=names)
    else:
        table = pd.DataFrame(vectors)
    table = table.astype(float)
    if not np.isfinite(table.to_numpy()).all():
        raise InputError("Some of the Dataset's targets are NaN or infinite. Leave those items out.")
    if table.shape[1] > MOST_CLASSES:
        raise InputError(f"The targets have {table.shape[1]:,} labels or numbers. A search takes up to {MOST_CLASSES}.")
    is_labels = table.isin((0, 1)).all(axis=None) and not regression
    values = (table if is_labels else table.rank(pct=True)).to_numpy()
    noun = "label" if is_labels else "number"
    # As a background does among masks, the last column stands for the images that the others must be told from.
    classes = (*(f"{noun} {name}" for name in table), "none" if is_labels else "low numbers")
    return Targets(np.c_[values, 1 - values.max(1)], classes, f"{table.shape[1]} {noun}(s) each")


def _boxes(annotations: Sequence[Annotation], sizes: Sequence[Size]) -> Boxes:
    corners = [_corners(annotation.value, size) for annotation, size in zip(annotations, sizes, strict=True)]
    labels = [
        np.full(len(boxes), "object") if annotation.labels is None else as_array(annotation.labels).ravel().astype(str)
        for annotation, boxes in zip(annotations, corners, strict=True)
    ]
    if any(len(names) != len(boxes) for names, boxes in zip(labels, corners, strict=True)):
        raise InputError("An item of the Dataset doesn't have as many labels as boxes.")
    is_outside = np.concatenate(corners)[:, 2:].max(1, initial=0) > _FAR_OUTSIDE
    if is_outside.sum() > len(is_outside) / 10:
        raise InputError(f"{is_outside.sum():,} boxes reach far outside their images. Resize them with the images.")
    classes = np.unique(np.concatenate(labels))
    values = np.zeros((len(corners), max(map(len, corners)), 5))
    for row, (boxes, names) in enumerate(zip(corners, labels, strict=True)):
        values[row, : len(boxes)] = np.c_[boxes, 1 + np.searchsorted(classes, names)]
    return Boxes(values, ("background", *classes.tolist()), "boxes")


def _corners(boxes: Any, size: Size) -> np.ndarray:
    """Return corners as shares of the sides. Plain boxes are corners in pixels, as for torchvision's detectors."""
    from torchvision import tv_tensors
    from torchvision.transforms.v2.functional import convert_bounding_box_format

    if isinstance(boxes, tv_tensors.BoundingBoxes) and not tv_tensors.is_rotated_bounding_format(boxes.format):
        corners = as_array(convert_bounding_box_format(boxes, new_format=tv_tensors.BoundingBoxFormat.XYXY))
        return corners.reshape(-1, 4) / np.tile(boxes.canvas_size[::-1], 2)
    corners = np.atleast_2d(as_array(boxes))
    if not corners.size:
        return np.zeros((0, 4))
    if corners.shape[1:] != (4,) or (corners[:, 2:] < corners[:, :2]).any() or corners.max() <= 1:
        raise InputError(
            "The Dataset's boxes are not left, top, right and bottom in pixels. "
            "Wrap them in torchvision's tv_tensors.BoundingBoxes with their format, which must not be a rotated one."
        )
    return corners / np.tile(size, 2)
