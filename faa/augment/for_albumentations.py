"""A policy as one of albumentations' transforms."""

import os
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from faa.augment.geometry import Geometry
from faa.augment.pixels import augmented
from faa.augment.program import UNKNOWN, Program
from faa.augment.settings import PolicyLike
from faa.augment.transform import PolicyTransform

os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # or importing it goes online
from albumentations import DualTransform

Array = NDArray[Any]


class AlbumentationsPolicy(DualTransform):
    """A policy as a `DualTransform`. Its parameters are plain values, so that `ReplayCompose` can keep them."""

    def __init__(self, policy: PolicyLike, strength: float = 1, mask_fill: int = 0, p: float = 1) -> None:
        super().__init__(p=p)
        self.policy = policy
        self.strength = strength
        self.mask_fill = mask_fill
        self._program = PolicyTransform(policy, strength=strength).program

    def get_params_dependent_on_data(self, params: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
        kinds = {self._additional_targets.get(key, key) for key, value in data.items() if value is not None}
        return {
            "uniforms": self.random_generator.random((1, self._program.depth, 5), np.float32),
            "has_objects": not kinds.isdisjoint(("bboxes", "keypoints")),
        }

    def apply(self, img: Array, uniforms: Array, has_objects: bool, **params: Any) -> Array:
        return augmented(self._for(has_objects), img, torch.from_numpy(uniforms), np.array([UNKNOWN]))

    def apply_to_mask(self, mask: Array, **params: Any) -> Array:
        geometry = self._geometry(params["uniforms"], params["has_objects"], mask.shape)
        if mask.ndim == 2:
            return geometry.mask(mask, self.mask_fill)
        return geometry.mask(mask.transpose(2, 0, 1), self.mask_fill).transpose(1, 2, 0)

    def apply_to_bboxes(self, bboxes: Array, **params: Any) -> Array:
        """Move boxes, whose first columns are left, top, right and bottom as shares of the sides."""
        geometry = self._geometry(**params)
        sides = np.array([geometry.width, geometry.height] * 2, float)
        moved = bboxes.copy()
        if len(moved):
            # `Compose` needs what has left the frame, for `min_visibility`, and clips them itself.
            moved[:, :4] = geometry.boxes(sides * bboxes[:, :4], clip=False) / sides
            is_gone = np.ptp(geometry.boxes(sides * bboxes[:, :4]).reshape(-1, 2, 2), axis=1).min(1) == 0
            moved[is_gone, :4] = 0
        return moved

    def apply_to_keypoints(self, keypoints: Array, **params: Any) -> Array:
        """Move key points, whose first columns are x, y, z, an anticlockwise angle and a scale."""
        geometry = self._geometry(**params)
        moved = keypoints.copy()
        if len(moved):
            across, down = geometry.linear @ [np.cos(keypoints[:, 3]), -np.sin(keypoints[:, 3])]
            moved[:, :2] = geometry.key_points(keypoints[:, :2].astype(float))
            moved[:, 3] = np.arctan2(-down, across) % (2 * np.pi)
            moved[:, 4] *= abs(np.linalg.det(geometry.linear)) ** 0.5
        return moved

    def _for(self, has_objects: bool) -> Program:
        return self._program.for_targets(has_objects)

    def _geometry(self, uniforms: Array, has_objects: bool, shape: tuple[int, ...], **params: Any) -> Geometry:
        return self._for(has_objects).geometries(torch.from_numpy(uniforms), *shape[:2])[0]
