"""Shuffled, augmented training batches."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from faa.augment.baselines import Augmentation
from faa.data.images import Images
from faa.training.framing import FRAMINGS
from faa.training.team import ALONE, Team

_PIXELS_AT_ONCE = 2**20  # many batches are augmented together, which spreads each kernel call's fixed cost


def seed_of(*keys: int) -> int:
    return int(np.random.SeedSequence(keys).generate_state(1)[0])


def generator(*keys: int) -> torch.Generator:
    """A random stream of its own for each tuple of keys."""
    return torch.Generator().manual_seed(seed_of(*keys))


def epoch_batches(
    images: Images,
    augmentation: Augmentation,
    batch_size: int,
    device: torch.device,
    seed: int,
    epoch: int,
    team: Team = ALONE,
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield this member's share of each full batch; the few images left over differ from epoch to epoch.

    The policy has a stream of its own, so runs with one seed and different policies share their order and crops.
    """
    layout, chance = generator(seed, epoch, 0), generator(seed, epoch, 1, team.rank)
    batch_size = min(batch_size, len(images)) // team.size * team.size
    order = torch.randperm(len(images), generator=layout)[: len(images) // batch_size * batch_size]
    order, batch_size = order[team.rank :: team.size], batch_size // team.size
    batches_at_once = max(_PIXELS_AT_ONCE // (batch_size * images.pixels.shape[-1] ** 2), 1)
    for rows in order.split(batches_at_once * batch_size):
        pixels, labels = images[rows.numpy()].tensors(device)
        pixels = augmentation.program.on_batch(pixels, augmentation.program.draw(len(rows), chance))
        pixels = FRAMINGS[augmentation.framing](pixels, layout)
        yield from zip(pixels.split(batch_size), labels.split(batch_size), strict=True)
