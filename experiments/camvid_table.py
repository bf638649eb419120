"""The segmentation table of docs/results.md: a small U-Net on CamVid, in a plain PyTorch loop.

    python experiments/camvid_table.py
    python experiments/camvid_table.py --images 367 --arms full-tolerance --part val

The policy is searched with the network that flip and crop gave for the same seed. It takes one thread. Rows that the
results file holds are not run again.
"""

import argparse
import os
from collections.abc import Callable
from functools import cache
from itertools import pairwise, product
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from annotated_sets import CAMVID_CLASSES, VOID, camvid
from torch import Tensor, nn
from torch.utils.data import DataLoader, RandomSampler, default_collate
from torchvision.transforms import v2

from faa import PolicyTransform, search_policy
from faa.devices import pick_device

WIDTH = 128  # of the images, which are 96 px high
CROP = (80, 96)
BATCH = 16
_FOLDER = Path("runs", "camvid_table")

Transform = Callable[[Any, Any], tuple[Tensor, Tensor]]


class Key(NamedTuple):
    steps: int
    images: int
    seed: int
    arm: str


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True))


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (16, 32, 64, 128)) -> None:
        super().__init__()
        self.down = nn.ModuleList(nn.Sequential(_layer(a, b, 2), _layer(b, b)) for a, b in pairwise((3, *widths)))
        self.up = nn.ModuleList(_layer(a + b, b) for a, b in pairwise(widths[::-1]))
        self.head = nn.Conv2d(widths[0], CAMVID_CLASSES, 1)

    def forward(self, images: Tensor) -> Tensor:
        maps = images.contiguous(memory_format=torch.channels_last)
        skips = [maps := stage(maps) for stage in self.down]
        for stage, skip in zip(self.up, skips[-2::-1], strict=True):
            maps = stage(torch.cat([F.interpolate(maps, skip.shape[2:]), skip], 1))
        return F.interpolate(self.head(maps), images.shape[2:], mode="bilinear")


def standardised(images: Tensor) -> Tensor:
    return (images - 0.4) / 0.3


@cache
def pairs_of(split: str, count: int | None = None) -> list[Any]:
    pairs = camvid(split, WIDTH)
    return [pairs[row] for row in np.linspace(0, len(pairs) - 1, count or len(pairs)).round().astype(int)]


def flip_and_crop(key: Key) -> Transform:
    return v2.Compose([v2.RandomHorizontalFlip(), v2.RandomCrop(CROP)])


def searched(key: Key) -> Transform:
    run = _FOLDER / f"{key.arm}-{key.steps}-{key.images}-{key.seed}"
    policy = search_policy(
        pairs_of("train", key.images),
        model=trained(key._replace(arm="flip-crop")),
        preprocess=standardised,
        seed=key.seed,
        out=run.with_suffix(".json"),
    )
    return v2.Compose([PolicyTransform(policy, mask_fill=VOID), v2.RandomCrop(CROP)])


def with_the_tolerance_for_classes(key: Key) -> Transform:
    with patch("faa.search.refit._DENSE_SHARE", 1):
        return searched(key)


def usual_albumentations(key: Key) -> Transform:
    """Brightness, contrast and colour are at their default strengths."""
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations as A

    steps = [
        A.HorizontalFlip(),
        A.Affine(scale=(0.8, 1.2), rotate=(-15, 15), fill_mask=VOID),
        A.RandomCrop(*CROP),
        A.RandomBrightnessContrast(),
        A.HueSaturationValue(),
        A.OneOf([A.GaussNoise(std_range=(0.02, 0.1)), A.GaussianBlur(sigma_limit=(0.2, 1))], p=0.2),
        A.ToTensorV2(),
    ]
    pipeline = A.Compose(steps, seed=key.seed)

    def transform(image: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        result = pipeline(image=image.permute(1, 2, 0).numpy(), mask=mask.numpy())
        return result["image"], result["mask"]

    return transform


ARMS = {"flip-crop": flip_and_crop, "searched": searched, "albumentations": usual_albumentations}
ABLATIONS = {"full-tolerance": with_the_tolerance_for_classes}


def trained(key: Key) -> nn.Module:
    file = _FOLDER / f"{'-'.join(map(str, key))}.pt"
    if not file.exists():
        weights = train(key, (ARMS | ABLATIONS)[key.arm](key)).state_dict()
        _FOLDER.mkdir(parents=True, exist_ok=True)
        torch.save(weights, file)
    network = UNet()
    network.load_state_dict(torch.load(file, "cpu"))
    return network.to(pick_device()).eval()


def train(key: Key, transform: Transform) -> nn.Module:
    torch.manual_seed(key.seed)
    device = pick_device()
    network = UNet().to(device, memory_format=torch.channels_last)
    pairs: Any = pairs_of("train", key.images)
    loader = DataLoader(
        pairs,
        BATCH,
        sampler=RandomSampler(pairs, num_samples=key.steps * BATCH),
        collate_fn=lambda batch: default_collate([transform(*pair) for pair in batch]),
    )
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, key.steps, pct_start=0.1)
    for images, masks in loader:
        logits = network(standardised(images.to(device) / 255))
        optimiser.zero_grad()
        F.cross_entropy(logits, masks.to(device).long(), ignore_index=VOID).backward()
        optimiser.step()
        schedule.step()
    return network


@torch.no_grad()
def mean_iou(network: nn.Module, split: str) -> float:
    images, masks = default_collate(pairs_of(split))
    batches = (standardised(batch.to(pick_device()) / 255) for batch in images.split(BATCH))
    predicted = torch.cat([network(batch).argmax(1).cpu() for batch in batches])
    places = (masks.long() * CAMVID_CLASSES + predicted)[masks != VOID]
    confusion = places.bincount(minlength=CAMVID_CLASSES**2).view(CAMVID_CLASSES, -1)
    hits = confusion.diagonal()
    return round(100 * float((hits / (confusion.sum(0) + confusion.sum(1) - hits)).mean()), 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--arms", nargs="*", choices=ARMS | ABLATIONS, default=list(ARMS))
    parser.add_argument("--images", nargs="+", type=int, default=[367, 100])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--part", choices=["val", "test"], default="test", help="to print")
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results" / "camvid_table.csv")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    file = arguments.results
    for seed, images, arm in product(arguments.seeds, arguments.images, arguments.arms):
        key = Key(arguments.steps, images, seed, arm)
        if not file.exists() or key not in pd.read_csv(file).set_index(list(Key._fields)).index.tolist():
            network = trained(key)
            row = key._asdict() | {split: mean_iou(network, split) for split in ("val", "test")}
            pd.DataFrame([row]).to_csv(file, mode="a", header=not file.exists(), index=False)
    by_arm = pd.read_csv(file).groupby(["steps", "images", "arm"])[arguments.part]
    print(by_arm.agg(["count", "mean", "std"]).round(1))


if __name__ == "__main__":
    main()
