"""torchvision's masks, boxes and key points, moved by a `Geometry`. On any device, the work is the CPU's."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional as F
from torchvision.tv_tensors import BoundingBoxes, BoundingBoxFormat, KeyPoints, Mask

from faa.augment.geometry import Geometry

type Target = Mask | BoundingBoxes | KeyPoints
TARGETS = (Mask, BoundingBoxes, KeyPoints)


def size_of(target: Target) -> tuple[int, int]:
    """Height and width."""
    height, width = target.as_subclass(Tensor).shape[-2:] if isinstance(target, Mask) else target.canvas_size
    return height, width


def moved(target: Target, geometries: Sequence[Geometry], mask_fill: float) -> Target:
    """With several `geometries`, the target's first dimension has a row for each."""
    values = target.as_subclass(Tensor)
    if not geometries:  # of an empty batch
        return target
    rows = values.detach().cpu() if len(geometries) > 1 else [values.detach().cpu()]
    results = [_moved(target, row, geometry, mask_fill) for row, geometry in zip(rows, geometries, strict=True)]
    result = torch.stack(results) if len(geometries) > 1 else results[0]
    if result.is_floating_point() and not values.is_floating_point():
        result = result.round()
    return tv_tensors.wrap(result.to(values.device, values.dtype), like=target)


def _moved(like: Target, values: Tensor, geometry: Geometry, mask_fill: float) -> Tensor:
    if isinstance(like, Mask):
        exact = values.float() if values.dtype == torch.bfloat16 else values  # which NumPy lacks
        return torch.from_numpy(geometry.mask(exact.numpy(), mask_fill))
    if isinstance(like, KeyPoints):
        return torch.from_numpy(geometry.key_points(values.double().numpy()))
    boxes = values.double().reshape(-1, values.shape[-1])
    move = _rotated if tv_tensors.is_rotated_bounding_format(like.format) else _upright
    return move(like, boxes, geometry).reshape(values.shape)


def _upright(like: BoundingBoxes, boxes: Tensor, geometry: Geometry) -> Tensor:
    boxes = _converted(boxes, like.format, BoundingBoxFormat.XYXY)
    boxes = torch.from_numpy(geometry.boxes(boxes.numpy(), clip=like.clamping_mode is not None))
    return _converted(boxes, BoundingBoxFormat.XYXY, like.format)


def _rotated(like: BoundingBoxes, boxes: Tensor, geometry: Geometry) -> Tensor:
    by_corners = BoundingBoxFormat.XYXYXYXY
    corners = np.reshape(_converted(boxes, like.format, by_corners).numpy(), (-1, 4, 2))
    boxes = torch.from_numpy(geometry.rotated_boxes(corners)).reshape(-1, 8)
    boxes = F.clamp_bounding_boxes(boxes, by_corners, like.canvas_size, like.clamping_mode)
    return _converted(boxes, by_corners, like.format)


def _converted(boxes: Tensor, old: BoundingBoxFormat, new: BoundingBoxFormat) -> Tensor:
    return boxes if old == new else F.convert_bounding_box_format(boxes, old, new)
