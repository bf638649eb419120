"""Shuffled, augmented training batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from faa.augment.crop_names import TrainingCrop
from faa.augment.crops import CROPS
from faa.augment.program import Program
from faa.data.images import Images
from faa.devices import send
from faa.seeds import generator
from faa.training.distributed import SINGLE_PROCESS, ProcessGroup
from faa.training.recipes import Recipe

# Many batches are augmented together, which spreads each kernel call's fixed cost.
_PIXELS_AT_ONCE = 2**18
_PIXELS_AT_ONCE_ON_A_GPU = 2**23


class DeviceDataset:
    """Training images. Those that are held in memory move to a GPU once, and others batch by batch."""

    def __init__(self, images: Images, device: torch.device) -> None:
        self.images = images
        self.device = device
        self._labels = torch.tensor(images.labels)
        movable = device.type != "cpu" and isinstance(images.pixels, np.ndarray)
        self._moved = images.uint8_tensors(device)[0] if movable else None

    def take(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return images on the device, and their labels on the CPU, where a policy samples."""
        if self._moved is None:
            return self.images[rows.numpy()].uint8_tensors(self.device)[0], self._labels[rows]
        return self._moved[send(rows, self.device)], self._labels[rows]


class Generators(NamedTuple):
    """An epoch's generators. The policy has its own, so that runs with one seed share their order and crops."""

    layout: torch.Generator
    policy: torch.Generator


@dataclass(frozen=True)
class BatchStage:
    """From uint8 images and their labels to the network's inputs, and targets (n, classes) that sum to 1.

    It knows the recipe and the epoch, so mixing images belongs here.
    """

    program: Program
    crop: TrainingCrop
    recipe: Recipe
    classes: int
    epoch: int

    def __call__(self, images: Tensor, labels: Tensor, generators: Generators) -> tuple[Tensor, Tensor]:
        uniforms = self.program.draw(len(images), generators.policy)
        images = self.program.on_batch(images, uniforms, labels.numpy())
        images = CROPS[self.crop](images.float().div_(255), generators.layout)
        return images, F.one_hot(send(labels, images.device), self.classes).float()


def epoch_batches(
    dataset: DeviceDataset, stage: BatchStage, seed: int, group: ProcessGroup = SINGLE_PROCESS
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield this process's share of each full batch; the few images left over differ from epoch to epoch."""
    generators = Generators(generator(seed, stage.epoch, 0), generator(seed, stage.epoch, 1, group.rank))
    count = len(dataset.images)
    share = min(stage.recipe.batch_size, count) // group.size
    whole_batches = count - count % (share * group.size)
    order = torch.randperm(count, generator=generators.layout)[:whole_batches]
    if group.rank:  # all processes share the order, but not the crops
        generators = generators._replace(layout=generator(seed, stage.epoch, 2, group.rank))
    at_once = _PIXELS_AT_ONCE if dataset.device.type == "cpu" else _PIXELS_AT_ONCE_ON_A_GPU
    batches_at_once = max(at_once // (share * dataset.images.pixels.shape[-1] ** 2), 1)
    for rows in order[group.rank :: group.size].split(batches_at_once * share):
        images, targets = stage(*dataset.take(rows), generators)
        yield from zip(images.split(share), targets.split(share), strict=True)
