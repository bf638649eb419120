"""A transform's input, sorted into images, their targets and the rest."""

import copy
import re
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from numbers import Number
from typing import Any, NamedTuple, Self

import numpy as np
from PIL.Image import Image
from torch import Tensor
from torchvision import tv_tensors

from faa.augment.tv_targets import TARGETS, size_of
from faa.errors import InputError

Path = tuple[Any, ...]  # the keys and indices that lead to a part

_WRAPPED_IMAGE = tv_tensors.Image | tv_tensors.Video
_COORDINATES = (2, 3, 4, 5, 8)  # of a key point or a box
_NAME_OF_A_BOX = re.compile("box|rect|roi|coord|xy|target|annot", re.IGNORECASE)


class Part(NamedTuple):
    value: Any
    path: Path
    row: int | None = None  # of a batch, if it is in a list with an entry for each

    @property
    def name(self) -> str:
        return "The input" + "".join(f"[{key!r}]" for key in self.path)


@dataclass(frozen=True)
class Sample:
    images: list[Part]
    targets: list[Part]
    others: list[Part]
    count: int | None  # of rows, if it is a batch

    @classmethod
    def sorted_out(cls, given: Any) -> Self:
        """Sort the input. Raises InputError if anything that should move with the images would be left behind."""
        parts = list(_parts(given, ()))
        images = _images_among(parts)
        count = _batch_size(given, images)
        if count is not None:
            parts = [part._replace(row=_row(given, part.path, count)) for part in parts]
        paths = {image.path for image in images}
        sample = cls(
            images=[part for part in parts if part.path in paths],
            targets=[part for part in parts if isinstance(part.value, TARGETS)],
            others=[part for part in parts if part.path not in paths and not isinstance(part.value, TARGETS)],
            count=count,
        )
        sample._check_targets()
        sample._check_others()
        return sample

    def _check_targets(self) -> None:
        sizes = {image_size(image.value) for image in self.images} if self.targets else set()
        for part in self.targets:
            kind = type(part.value).__name__
            if (size := size_of(part.value)) not in sizes:
                raise InputError(f"{part.name} is a {kind} of size {size}, but the image's is {min(sizes)}. Resize it.")
            shape = part.value.as_subclass(Tensor).shape
            if part.row is None and (self.count or 1) > 1 and (len(shape) < 3 or shape[0] != self.count):
                raise InputError(
                    f"{part.name} is one {kind} of shape {tuple(shape)} for {self.count} images. "
                    "Give PolicyTransform a list with one for each image."
                )

    def _check_others(self) -> None:
        has_boxes = any(isinstance(part.value, tv_tensors.BoundingBoxes) for part in self.targets)
        for part in self.others:
            if _could_be_a_target(part, self.count is not None and part.row is None, has_boxes):
                raise InputError(
                    f"{part.name} could be a mask, boxes or key points, which PolicyTransform would leave behind. "
                    "Wrap it in torchvision's tv_tensors.Mask, BoundingBoxes or KeyPoints. Wrap several images each "
                    "in tv_tensors.Image. If it is none of these, keep it out of the call."
                )


def image_size(image: Any) -> tuple[int, int]:
    """Height and width."""
    if isinstance(image, Image):
        return image.height, image.width
    if isinstance(image, np.ndarray):
        return image.shape[-3:-1] if image.ndim > 2 else image.shape
    height, width = image.as_subclass(Tensor).shape[-2:]
    return height, width


def _parts(given: Any, path: Path) -> Iterator[Part]:
    if isinstance(given, Mapping):
        for key, value in given.items():
            yield from _parts(value, (*path, key))
    elif isinstance(given, list | tuple) and not _is_numbers(given):
        for index, value in enumerate(given):
            yield from _parts(value, (*path, index))
    else:
        yield Part(given, path)


def _is_numbers(given: Any) -> bool:
    """Whether it is a list that could as well be an array."""
    if not (isinstance(given, list | tuple) and given):
        return False
    if all(isinstance(value, Number) for value in given):
        return True
    return all(map(_is_numbers, given)) and len({np.shape(value) for value in given}) == 1


def _images_among(parts: list[Part]) -> list[Part]:
    """Return the wrapped images or else, as torchvision does, the first plain one and the others of its list."""
    if wrapped := [part for part in parts if isinstance(part.value, _WRAPPED_IMAGE)]:
        return wrapped
    plain = [part for part in parts if isinstance(part.value, Image | Tensor | np.ndarray)]
    plain = [part for part in plain if not isinstance(part.value, TARGETS)]
    if not plain:
        raise InputError("PolicyTransform found no PIL image, tensor or array in its input.")
    first = min(plain, key=lambda part: 0 if isinstance(part.value, Image) else 3 - min(part.value.ndim, 3))
    if len(first.path) != 2 or not isinstance(first.path[1], int):
        return [first]
    return [part for part in plain if len(part.path) == 2 and part.path[0] == first.path[0]]


def _batch_size(given: Any, images: list[Part]) -> int | None:
    """Return the batch size, or None. A batch is one tensor or array, or a list inside a dict or a tuple."""
    sizes = {_rows_of(given, image) for image in images}
    if len(sizes) > 1:
        raise InputError("PolicyTransform got images in batches of different sizes. Transform them one after another.")
    return sizes.pop()


def _rows_of(given: Any, image: Part) -> int | None:
    if isinstance(image.value, Tensor | np.ndarray) and image.value.ndim == 4 + isinstance(
        image.value, tv_tensors.Video
    ):
        return len(image.value)
    column = given[image.path[0]] if len(image.path) == 2 else None
    is_column = isinstance(column, list | tuple) and len({type(value) for value in column}) == 1
    return len(column) if is_column else None  # type: ignore[arg-type]


def _row(given: Any, path: Path, count: int) -> int | None:
    """Return a part's index in the first enclosing list that has an entry for each image."""
    for depth, key in enumerate(path):
        if depth and isinstance(given, list | tuple) and len(given) == count:
            return key
        given = given[key]
    return None


def _could_be_a_target(part: Part, has_rows: bool, has_boxes: bool) -> bool:
    """Whether a plain value may be a mask, a box or a key point, and not a label or metadata."""
    value = part.value
    if isinstance(value, Image):
        return True
    if not (isinstance(value, Tensor | np.ndarray) or _is_numbers(value)):
        return False
    shape = tuple(np.shape(value))[has_rows:]
    if shape[:-1] not in ((), (1,)):
        return True
    if len(shape) == 2:
        is_suspect = shape[1] in _COORDINATES
    else:
        key = next((key for key in reversed(part.path) if isinstance(key, str)), "box")
        is_suspect = shape == (4,) and not has_boxes and bool(_NAME_OF_A_BOX.search(key))
    return is_suspect and not _is_a_soft_label(value)


def _is_a_soft_label(value: Any) -> bool:
    values = np.array(value.tolist() if isinstance(value, Tensor) else value, float)
    return bool(np.isin(values, (0, 1)).all() or np.allclose(values.sum(-1), 1, atol=0.01))


def replaced(given: Any, results: dict[Path, Any]) -> Any:
    """Return the same structure, with `results` at their paths."""
    if () in results or not results:
        return results.get((), given)
    inner: dict[Any, dict[Path, Any]] = {}
    for (key, *rest), result in results.items():
        inner.setdefault(key, {})[tuple(rest)] = result
    if isinstance(given, Mapping):
        changed = copy.copy(given) if isinstance(given, MutableMapping) else dict(given)
        changed.update({key: replaced(given[key], within) for key, within in inner.items()})
        return changed
    values = [replaced(value, inner.get(index, {})) for index, value in enumerate(given)]
    return getattr(given, "_make", type(given))(values)
