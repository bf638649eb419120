"""An image with its mask and boxes, through the same four operations in each library, on one thread."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from stopwatch import Ratio, Row, race
from torchvision import tv_tensors
from torchvision.transforms import v2

from faa import Policy, PolicyTransform, Step, to_albumentations

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or else importing it goes online
import albumentations as A
import cv2

# Like a searched policy: a flip, and two steps
POLICY = Policy(
    always=[Step(op="FlipX", p=0.5, magnitude=0)],
    sub_policies=[
        [Step(op="Rotate", p=1, magnitude=0.5), Step(op="Contrast", p=1, magnitude=0.5)],
        [Step(op="TranslateX", p=1, magnitude=0.5), Step(op="Rotate", p=1, magnitude=0.5)],
    ],
)


def torchvisions() -> v2.Transform:
    rotate = v2.RandomRotation(15, v2.InterpolationMode.BILINEAR)
    shift = v2.RandomAffine(0, (0.225, 0), interpolation=v2.InterpolationMode.BILINEAR)
    rows = [v2.Compose([rotate, v2.ColorJitter(contrast=0.45)]), v2.Compose([shift, rotate])]
    return v2.Compose([v2.RandomHorizontalFlip(), v2.RandomChoice(rows)])


def in_albumentations(transforms: list[Any]) -> A.Compose:
    return A.Compose(transforms, bbox_params=A.BboxParams("pascal_voc", label_fields=["labels"]), seed=0)


def albumentations_own() -> A.Compose:
    rotate = A.Rotate(15, p=1)
    shift = A.Affine(translate_percent={"x": (-0.225, 0.225), "y": (0, 0)}, p=1)
    rows = [A.Sequential([rotate, A.RandomBrightnessContrast(0, 0.45, p=1)], p=1), A.Sequential([shift, rotate], p=1)]
    return in_albumentations([A.HorizontalFlip(), A.OneOf(rows, p=1)])


def rivals(side: int, count: int) -> dict[str, Callable[[], object]]:
    rng = np.random.default_rng(0)
    image = rng.integers(256, size=(side, side, 3), dtype=np.uint8)
    mask = rng.integers(12, size=(side, side), dtype=np.uint8)
    corners = rng.uniform(0, side / 2, (8, 2))
    boxes = np.hstack([corners, corners + side / 3]).astype(np.float32)
    wrapped = (
        tv_tensors.Image(torch.tensor(image).permute(2, 0, 1).contiguous()),
        tv_tensors.Mask(mask),
        tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(side, side)),
    )
    arrays = {"image": image, "mask": mask, "bboxes": boxes, "labels": list(range(8))}

    def repeated(transform: Callable[..., Any], *arguments: Any, **keywords: Any) -> Callable[[], object]:
        return lambda: [transform(*arguments, **keywords) and None for _ in range(count)]

    return {
        "PolicyTransform": repeated(PolicyTransform(POLICY), *wrapped),
        "to_albumentations": repeated(in_albumentations([to_albumentations(POLICY)]), **arrays),
        "torchvision": repeated(torchvisions(), *wrapped),
        "albumentations": repeated(albumentations_own(), **arrays),
    }


def rows() -> Iterator[Row]:
    cv2.setNumThreads(1)
    for side, count in ((128, 300), (512, 60)):
        seconds = race(rivals(side, count))
        for ours, theirs in (
            ("PolicyTransform", "torchvision"),
            ("PolicyTransform", "albumentations"),
            ("to_albumentations", "albumentations"),
        ):
            work = f"An image of {side} px with its mask and eight boxes: `{ours}` against {theirs}"
            yield Row(work, f"{Ratio.from_rounds(seconds[theirs], seconds[ours]):.1f}")
