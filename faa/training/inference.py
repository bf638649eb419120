"""A classifier's logits for many images."""

import numpy as np
import torch

from faa.data.images import Images
from faa.models.classifier import Classifier, fold_film
from faa.progress import Advance, ignore

BATCH_SIZE = 64


def predict(
    model: Classifier,
    images: Images,
    beta: float | None = None,
    batch_size: int = BATCH_SIZE,
    advance: Advance = ignore,
) -> np.ndarray:
    """Return logits, (n, C)."""
    model = fold_film(model, beta) if model.dial else model
    logits = []
    for start in range(0, len(images), batch_size):
        pixels, _ = images[start : start + batch_size].tensors(model.mean.device)
        with torch.inference_mode():
            logits.append(model(pixels))
        advance(len(pixels))
    return torch.cat(logits).cpu().numpy()
