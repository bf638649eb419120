"""Shuffled, augmented training batches."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from faa.augment.baselines import Augmentation
from faa.data.images import Images
from faa.devices import send
from faa.training.framing import FRAMINGS
from faa.training.team import ALONE, Team

# Many batches are augmented together, which spreads each kernel call's fixed cost.
_PIXELS_AT_ONCE = 2**18
_PIXELS_AT_ONCE_ON_A_GPU = 2**23


def seed_of(*keys: int) -> int:
    return int(np.random.SeedSequence(keys).generate_state(1)[0])


def generator(*keys: int) -> torch.Generator:
    """A random stream of its own for each tuple of keys."""
    return torch.Generator().manual_seed(seed_of(*keys))


class Stock:
    """Training images. Those that are held in memory move to a GPU once, and others batch by batch."""

    def __init__(self, images: Images, device: torch.device) -> None:
        self.images, self.device = images, device
        self._moved = images.levels(device) if device.type != "cpu" and isinstance(images.pixels, np.ndarray) else None

    def take(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        if self._moved is None:
            return self.images[rows.numpy()].levels(self.device)
        (levels, labels), rows = self._moved, send(rows, self.device)
        return levels[rows], labels[rows]


def epoch_batches(
    stock: Stock, augmentation: Augmentation, batch_size: int, seed: int, epoch: int, team: Team = ALONE
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield this member's share of each full batch; the few images left over differ from epoch to epoch.

    The policy has a stream of its own, so runs with one seed and different policies share their order and crops.
    """
    images, layout, chance = stock.images, generator(seed, epoch, 0), generator(seed, epoch, 1, team.rank)
    batch_size = min(batch_size, len(images)) // team.size * team.size
    order = torch.randperm(len(images), generator=layout)[: len(images) // batch_size * batch_size]
    order, batch_size = order[team.rank :: team.size], batch_size // team.size
    at_once = _PIXELS_AT_ONCE if stock.device.type == "cpu" else _PIXELS_AT_ONCE_ON_A_GPU
    batches_at_once = max(at_once // (batch_size * images.pixels.shape[-1] ** 2), 1)
    for rows in order.split(batches_at_once * batch_size):
        levels, labels = stock.take(rows)
        levels = augmentation.program.on_batch(levels, augmentation.program.draw(len(rows), chance))
        pixels = FRAMINGS[augmentation.framing](levels.float().div_(255), layout)
        yield from zip(pixels.split(batch_size), labels.split(batch_size), strict=True)
