"""One trial as it is usually written: five passes of a DataLoader over D_A, with Pillow transforms on each image."""

import random
from collections.abc import Callable

import torch
import torch.nn.functional as F
from PIL import Image, ImageEnhance, ImageOps
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms.functional import affine, to_tensor

from faa.augment.operations import OPERATIONS
from faa.augment.policy import SubPolicy
from faa.data.images import Images

DRAWS = 5


def cutout(image: Image.Image, share: float) -> Image.Image:
    side = round(share * image.width)
    cut = image.copy()
    left, top = (random.randrange(length) - side // 2 for length in image.size)
    cut.paste("grey", (left, top, left + side, top + side))
    return cut


KERNELS: dict[str, Callable[[Image.Image, float], Image.Image]] = {
    "ShearX": lambda image, shear: image.transform(image.size, Image.AFFINE, (1, shear, 0, 0, 1, 0)),
    "ShearY": lambda image, shear: image.transform(image.size, Image.AFFINE, (1, 0, 0, shear, 1, 0)),
    "TranslateX": lambda image, share: image.rotate(0, translate=(share * image.width, 0)),
    "TranslateY": lambda image, share: image.rotate(0, translate=(0, share * image.height)),
    "Rotate": lambda image, degrees: image.rotate(degrees),
    "Zoom": lambda image, power: affine(image, 0, [0, 0], 1.5**power, [0]),
    "Contrast": lambda image, amount: ImageEnhance.Contrast(image).enhance(1 + amount),
    "Color": lambda image, amount: ImageEnhance.Color(image).enhance(1 + amount),
    "Brightness": lambda image, amount: ImageEnhance.Brightness(image).enhance(1 + amount),
    "Sharpness": lambda image, amount: ImageEnhance.Sharpness(image).enhance(1 + amount),
    "Solarize": lambda image, levels: ImageOps.solarize(image, 256 - levels),
    "Posterize": lambda image, bits: ImageOps.posterize(image, 8 - round(bits)),
    "Cutout": cutout,
    "AutoContrast": lambda image, _: ImageOps.autocontrast(image),
    "Invert": lambda image, _: ImageOps.invert(image),
    "Equalize": lambda image, _: ImageOps.equalize(image),
}


class Augmented(Dataset[tuple[torch.Tensor, int]]):
    def __init__(self, images: Images, steps: SubPolicy) -> None:
        self.pixels = images.pixels.transpose(0, 2, 3, 1).copy()
        self.labels = images.labels
        self.steps = steps

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        image = Image.fromarray(self.pixels[index])
        for step in self.steps:
            if random.random() < step.p:
                operation = OPERATIONS[step.op]
                sign = random.choice([1, -1]) if operation.signed else 1
                image = KERNELS[step.op](image, sign * step.magnitude * operation.limit)
        return to_tensor(image), self.labels[index]


@torch.no_grad()
def trial(model: torch.nn.Module, d_a: Images, steps: SubPolicy) -> float:
    loader = DataLoader(Augmented(d_a, steps), batch_size=128)
    total = sum(F.cross_entropy(model(x), y, reduction="sum") for _ in range(DRAWS) for x, y in loader)
    return float(total) / DRAWS / len(d_a)
