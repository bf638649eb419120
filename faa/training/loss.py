"""The class-balanced loss (Cui et al., 2019)."""

import torch
import torch.nn.functional as F
from torch import Tensor


def class_weights(counts: Tensor, beta: Tensor) -> Tensor:
    """Return (..., C) weights for β of shape (...): 1 / effective number, scaled to sum to C."""
    counts, gap = counts.double(), 1 - beta.double()[..., None]
    effective = torch.where(gap > 0, -torch.expm1(counts * torch.log1p(-gap)) / gap, counts)  # (1 − βⁿ) / (1 − β)
    weights = 1 / effective
    return weights / weights.mean(-1, keepdim=True)


def class_balanced_loss(logits: Tensor, labels: Tensor, counts: Tensor, beta: Tensor, smoothing: float = 0) -> Tensor:
    """The mean of w[label] × cross-entropy. `counts` and `beta`, one or one per image, are on the CPU for float64."""
    weights = class_weights(counts, beta).float().to(logits.device).expand_as(logits)
    losses = F.cross_entropy(logits, labels, reduction="none", label_smoothing=smoothing)
    return (weights.gather(1, labels[:, None])[:, 0] * losses).mean()
