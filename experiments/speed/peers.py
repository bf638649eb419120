"""Applying a policy on one thread, beside the libraries that offer AutoAugment."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import kornia
import numpy as np
import timm.data
import torch
from PIL import Image
from stopwatch import Ratio, Row, cifar, race
from torchvision.transforms import v2
from torchvision.transforms.v2.functional import pil_to_tensor, to_pil_image

from faa import Policy, PolicyTransform, Step
from faa.augment.operations import OPERATIONS

Peers = dict[str, tuple[Callable[[Any], Any], Sequence[Any]]]  # each transform, and the images in its own form

BATCH = 128
TORCHVISION = v2.AutoAugment(v2.AutoAugmentPolicy.CIFAR10)
# The same policy as faa's steps. torchvision's magnitudes run from 0 to 9, over ranges that are ours.
AUTOAUGMENT = Policy(
    sub_policies=[
        [Step(op=op, p=p, magnitude=(level or 0) / 9) for op, p, level in steps] for steps in TORCHVISION._policies
    ]
)


def albumentations_autoaugment() -> Callable[[np.ndarray], np.ndarray]:
    """It has no AutoAugment, so this is the same policy from its nearest transforms."""
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or else importing it goes online
    import albumentations as A
    import cv2

    cv2.setNumThreads(1)
    makers: dict[str, Callable[..., Any]] = {
        "ShearY": lambda size, p: A.Affine(shear={"x": (0, 0), "y": (-57 * size, 57 * size)}, p=p),
        "TranslateX": lambda size, p: A.Affine(translate_percent={"x": (-size, size), "y": (0, 0)}, p=p),
        "TranslateY": lambda size, p: A.Affine(translate_percent={"x": (0, 0), "y": (-size, size)}, p=p),
        "Rotate": lambda size, p: A.Rotate(size, p=p),
        "Contrast": lambda size, p: A.RandomBrightnessContrast(0, size, p=p),
        "Brightness": lambda size, p: A.RandomBrightnessContrast(size, 0, p=p),
        "Color": lambda size, p: A.ColorJitter(0, 0, size, 0, p=p),
        "Sharpness": lambda size, p: A.Sharpen((size, size), p=p),
        "Solarize": lambda size, p: A.Solarize((1 - size / 256,) * 2, p=p),
        "Posterize": lambda size, p: A.Posterize(min(8 - round(size), 7), p=p),
        "AutoContrast": lambda size, p: A.AutoContrast(p=p),
        "Equalize": lambda size, p: A.Equalize(p=p),
        "Invert": lambda size, p: A.InvertImg(p=p),
    }
    rows = [
        A.Sequential([makers[step.op](step.magnitude * OPERATIONS[step.op].limit, step.p) for step in steps], p=1)
        for steps in AUTOAUGMENT.sub_policies
    ]
    pipeline = A.Compose([A.OneOf(rows, p=1)], seed=0)
    return lambda pixels: pipeline(image=pixels)["image"]


def each(transform: Callable[[Any], Any], inputs: Sequence[Any]) -> None:
    for item in inputs:
        transform(item)


def compared(work: str, inputs: Sequence[Any], peers: Peers) -> Iterator[Row]:
    """Our lead on each peer with AutoAugment's policy, and on torchvision with our shipped one, which does more."""
    rivals = peers | {"shipped": (PolicyTransform("cifar10"), inputs), "same": (PolicyTransform(AUTOAUGMENT), inputs)}
    seconds = race({name: partial(each, *rival) for name, rival in rivals.items()})
    leads = (f"{Ratio.from_rounds(seconds[name], seconds['same']).median:.1f}× {name}" for name in peers)
    yield Row(f"AutoAugment on {work}", ", ".join(leads))
    yield Row("The shipped policy", f"{Ratio.from_rounds(seconds['torchvision'], seconds['shipped']):.1f} torchvision")
    seconds = race({name: partial(each, *rivals[name]) for name in ("torchvision", "shipped")}, threads=None)
    yield Row("The same, with all cores", f"{Ratio.from_rounds(seconds['torchvision'], seconds['shipped']):.1f}")


def rows() -> Iterator[Row]:
    thumbnails = torch.tensor(np.asarray(cifar(16 * BATCH).pixels))
    torch.manual_seed(0)
    timms = timm.data.auto_augment_transform("original", {})
    albumentations = albumentations_autoaugment()
    kornias = kornia.augmentation.auto.AutoAugment("cifar10")
    for side, count in ((32, 16 * BATCH), (224, 4 * BATCH)):
        pictures = [to_pil_image(image).resize((side, side)) for image in thumbnails[:count]]
        levels = torch.stack([pil_to_tensor(picture) for picture in pictures])
        floats = (levels / 255).split(BATCH)
        on_pillow: Peers = {"torchvision": (TORCHVISION, pictures), "timm": (timms, pictures)}
        peers = on_pillow | {
            "torchvision on tensors": (TORCHVISION, list(levels)),
            "kornia": (kornias, floats),
            "albumentations": (albumentations, [np.asarray(picture) for picture in pictures]),
        }
        yield from compared(f"uint8 batches, {side} px", levels.split(BATCH), peers)
        if side == 32:
            yield from compared(f"float batches, {side} px", floats, peers)
        peers = on_pillow | {
            "kornia": (lambda image: to_pil_image(kornias(pil_to_tensor(image)[None] / 255)[0]), pictures),
            "albumentations": (lambda image: Image.fromarray(albumentations(np.asarray(image))), pictures),
        }
        yield from compared(f"single PIL images, {side} px", pictures, peers)
