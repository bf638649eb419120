"""The class-balanced loss (Cui et al., 2019), as weights and as a logit offset."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from faa.training.settings import LossForm


def class_weights(counts: Tensor, beta: Tensor) -> Tensor:
    """Return (..., C) weights for β of shape (...): 1 / effective number, scaled to sum to C."""
    counts = counts.double()
    gap = 1 - beta.double()[..., None]
    effective = torch.where(gap > 0, -torch.expm1(counts * torch.log1p(-gap)) / gap, counts)  # (1 − βⁿ) / (1 − β)
    weights = 1 / effective
    return weights / weights.mean(-1, keepdim=True)


@dataclass(frozen=True)
class BalancedLoss:
    """`counts` and β, one or one per image, share a device that has float64. The logits may be on another."""

    form: LossForm
    counts: Tensor
    smoothing: float = 0

    def __call__(self, logits: Tensor, targets: Tensor, beta: Tensor) -> Tensor:
        """`targets` are (n, C), and each row sums to 1."""
        weights = class_weights(self.counts, beta).float().to(logits.device).expand_as(logits)
        # Once the prior is out of the logits, a very rare class's even share of the smoothing would outweigh the true
        # label of every common image. So it is held to a quarter of that.
        shares = (self.counts / self.counts.max() / 4).clamp(max=self.smoothing / len(self.counts)).to(logits)
        smoothed = targets * (1 - shares.sum()) + shares
        if self.form == "offset":
            return F.cross_entropy(logits - weights.log(), smoothed)
        return ((weights * targets).sum(1) * F.cross_entropy(logits, smoothed, reduction="none")).mean()
