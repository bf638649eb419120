"""What training does to float images (n, C, side, side) after the policy. Each image draws for itself."""

import math
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from faa.augment.crop_names import TrainingCrop
from faa.devices import send


def random_crop(images: Tensor, rng: torch.Generator, reach: float = 1 / 8) -> Tensor:
    """Mirror a share `reach` of the side all round, and cut each image's own window out of that."""
    count, channels, side, _ = images.shape
    pad = round(side * reach) or round(side / 8)  # tiny images move by a pixel
    starts = send(torch.randint(2 * pad + 1, (2, count, 1), generator=rng), images.device)
    positions = (starts - pad + torch.arange(side, device=images.device)).abs()
    rows, columns = torch.minimum(positions, 2 * (side - 1) - positions)
    planes = torch.arange(count * channels, device=images.device).view(count, channels, 1)
    # Copying whole rows, and then picking within them, is several times faster than indexing both at once.
    shifted = images.reshape(-1, side).index_select(0, (planes * side + rows[:, None]).flatten())
    return shifted.view(images.shape).gather(3, columns[:, None, None].expand(images.shape))


def random_resized_crop(images: Tensor, rng: torch.Generator) -> Tensor:
    """Enlarge a window of half of the area or more, with sides in a ratio of up to 4 to 3."""
    area, shape, x, y = torch.rand(4, len(images), generator=rng)
    side = (0.5 + area / 2).sqrt()
    stretch = (4 / 3) ** (shape - 0.5)
    width = (side * stretch).clamp(max=1)
    height = (side / stretch).clamp(max=1)
    zero = torch.zeros(len(images))
    x = (2 * x - 1) * (1 - width)
    y = (2 * y - 1) * (1 - height)
    return _resample(images, torch.stack([width, zero, x, zero, height, y], 1))


def random_shrink(images: Tensor, rng: torch.Generator) -> Tensor:
    """Shrink each side by up to a third, and mirror the borders. Unlike a crop, it loses no mark at the edge."""
    width, height, x, y = torch.rand(4, len(images), generator=rng)
    width = 1 + width / 2
    height = 1 + height / 2
    zero = torch.zeros(len(images))
    x = (2 * x - 1) * (width - 1)
    y = (2 * y - 1) * (height - 1)
    return _resample(images, torch.stack([width, zero, x, zero, height, y], 1))


def shift_scale_rotate(images: Tensor, rng: torch.Generator) -> Tensor:
    """Warp half of the images by up to 0.15 of the side, 15% and 15°, as the YOTO reference does."""
    chosen = send(torch.rand(len(images), generator=rng) < 0.5, images.device)
    x, y, zoom, turn = 2 * torch.rand(4, len(images), generator=rng) - 1
    scale = 1 + 0.15 * zoom
    angle = math.radians(15) * turn
    cos = angle.cos() / scale
    sin = angle.sin() / scale
    warped = _resample(images, torch.stack([cos, -sin, 0.3 * x, sin, cos, 0.3 * y], 1))
    return torch.where(chosen.view(-1, 1, 1, 1), warped, images)


def shift_cutout(images: Tensor, rng: torch.Generator) -> Tensor:
    """Shift, and cut out a grey square of half the side, as Fast AutoAugment does."""
    count, _, side, _ = images.shape
    centres = send(torch.randint(side, (2, count, 1), generator=rng), images.device)
    rows, columns = (torch.arange(side, device=images.device) + 0.5 - centres).abs() < side / 4
    return random_crop(images, rng).masked_fill(rows[:, None, :, None] & columns[:, None, None], 0.5)


def _resample(images: Tensor, affine: Tensor) -> Tensor:
    """`affine` is (n, 6), from output to input coordinates, in half-sides from the centre."""
    grid = F.affine_grid(send(affine.view(-1, 2, 3), images.device), list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


CROPS: dict[TrainingCrop, Callable[[Tensor, torch.Generator], Tensor]] = {
    "none": lambda images, rng: images,
    "shift": random_crop,
    "resized-crop": random_resized_crop,
    "short-crop": partial(random_crop, reach=1 / 16),
    "shrink": random_shrink,
    "shift-scale-rotate": shift_scale_rotate,
    "shift-cutout": shift_cutout,
}
