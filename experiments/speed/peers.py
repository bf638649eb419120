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
from stopwatch import Ratio, Row, race
from torchvision.transforms import v2
from torchvision.transforms.v2.functional import pil_to_tensor, to_pil_image

from faa import Policy, PolicyTransform, Step
from faa.augment.operations import OPERATIONS
from faa.data.loading import load_data
from faa.data.settings import DataSettings
from faa.progress import Progress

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


def compared(inputs: Sequence[Any], count: int, peers: Peers) -> tuple[str, float, float]:
    """Return the figures in words, and our speed over torchvision's and over the fastest peer's.

    faa runs both its own CIFAR-10 policy and torchvision's, and the slower of the two counts.
    """
    rivals = peers | {"shipped": (PolicyTransform("cifar10"), inputs), "same": (PolicyTransform(AUTOAUGMENT), inputs)}
    seconds = race({name: partial(each, *rival) for name, rival in rivals.items()})
    ours = max(seconds["shipped"], seconds["same"], key=np.median)
    ratios = {name: Ratio.of(seconds[name], ours) for name in peers}
    others = ", ".join(f"{ratio.median:.1f}× {name}" for name, ratio in ratios.items() if name != "torchvision")
    words = f"{ratios['torchvision']:.1f} torchvision, {others}: {count / np.median(ours):,.0f} images/s"
    return words, ratios["torchvision"].median, min(ratios.values()).median


def rows() -> Iterator[Row]:
    torch.manual_seed(0)
    levels, _ = load_data("cifar10", DataSettings(subset=32 * BATCH), Progress()).train.uint8_tensors(
        torch.device("cpu")
    )
    pictures = [to_pil_image(image) for image in levels]
    floats = (levels / 255).split(BATCH)
    timms = timm.data.auto_augment_transform("original", {})
    albumentations = albumentations_autoaugment()
    kornias = kornia.augmentation.auto.AutoAugment("cifar10")

    peers: Peers = {
        "torchvision": (TORCHVISION, pictures),
        "timm": (timms, pictures),
        "kornia": (kornias, floats),
        "albumentations": (albumentations, [np.asarray(picture) for picture in pictures]),
    }
    words, lead, least = compared(levels.split(BATCH), len(levels), peers)
    yield Row("A policy on 32 px uint8 batches", words, "8×, and ahead of all", lead >= 8 and least > 1)
    yield Row("The same on floats, which take torch's kernels", compared(floats, len(levels), peers)[0])

    for side, count in ((32, 2048), (224, 1024)):
        singles = [picture.resize((side, side)) for picture in pictures[:count]]
        peers = {
            "torchvision": (TORCHVISION, singles),
            "timm": (timms, singles),
            "kornia": (lambda image: to_pil_image(kornias(pil_to_tensor(image)[None] / 255)[0]), singles),
            "albumentations": (lambda image: Image.fromarray(albumentations(np.asarray(image))), singles),
        }
        words, lead, _ = compared(singles, count, peers)
        yield Row(f"A policy on single PIL images, {side} px", words, "1.5×", lead >= 1.5)
