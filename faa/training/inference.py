"""A classifier's logits for many images."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from faa.augment.views import View
from faa.data.images import Images
from faa.devices import enough_memory
from faa.models.classifier import Classifier
from faa.progress import Advance, ignore

BATCH_SIZE = 64
_CPU_PIXELS = 2**19  # in a batch. With more, the feature maps leave the cache


def predict(model: Classifier, images: Images, beta: float | None = None) -> np.ndarray:
    """Return the logits that the model gives in use, (n, classes)."""
    return model.calibrated(raw_logits(model, images, [beta])[0]).cpu().numpy()


@torch.no_grad()
def raw_logits(
    model: Classifier,
    images: Images,
    betas: Sequence[float | None],
    *,
    views: Sequence[View] | None = None,
    batch_size: int = BATCH_SIZE,
    advance: Advance = ignore,
) -> Tensor:
    """Return uncalibrated logits (betas, n, classes). The model must be in evaluation mode."""
    views = views or model.views
    if model.mean.is_cpu:
        batch_size = min(batch_size, _CPU_PIXELS // images.pixels.shape[-1] ** 2)
    step = max(batch_size // len(views), 1)
    logits = []
    with enough_memory():
        for start in range(0, len(images), step):
            pixels, _ = images[start : start + step].tensors(model.mean.device)
            logits.append(model.raw_logits(pixels, betas, views))
            advance(len(pixels))
    return torch.cat(logits, 1)
