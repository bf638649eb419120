"""The class-balanced loss (Cui et al., 2019), as weights and as a logit offset."""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from faa.training.settings import LossForm

_TOO_FEW = 10  # images. So small a class is hardly learned however often it is drawn, so the oversampling levels off


def class_weights(counts: Tensor, beta: Tensor) -> Tensor:
    """Return (..., C) weights for β of shape (...): 1 / effective number, scaled to sum to C."""
    counts = counts.double()
    gap = 1 - beta.double()[..., None]
    effective = torch.where(gap > 0, -torch.expm1(counts * torch.log1p(-gap)) / gap, counts)  # (1 − βⁿ) / (1 − β)
    weights = 1 / effective
    return weights / weights.mean(-1, keepdim=True)


@dataclass(frozen=True)
class BalancedLoss:
    """`counts` and β, one or one per image, share a device that has float64. The logits may be on another.

    A network learns its few rare images by heart, and the loss then does too little for new ones. So at each β, images
    also count as if they were drawn with their class's weight to the power `oversampling`. They really are drawn so
    for the largest β, and for any other, an offset takes out the excess.
    """

    form: LossForm
    counts: Tensor
    smoothing: float = 0
    oversampling: float = 0
    largest_beta: float = 1

    @cached_property
    def sampling_weights(self) -> Tensor:
        """How much more often each class's images are drawn, (C,)."""
        return self._tilt(self.counts.new_full((), self.largest_beta, dtype=torch.float64))

    def log_prior(self, beta: Tensor) -> Tensor:
        """The logits (..., C) that minimise the loss for an image that shows nothing, centred."""
        prior = (self.counts * class_weights(self.counts, beta) * self._tilt(beta)).log()
        return (prior - prior.mean(-1, keepdim=True)).float()

    def __call__(self, logits: Tensor, targets: Tensor, beta: Tensor) -> Tensor:
        """`targets` are (n, C), and each row sums to 1."""
        weights = class_weights(self.counts, beta) * self._tilt(beta) / self.sampling_weights
        weights = weights.float().to(logits.device).expand_as(logits)
        # Towards the classes' shares. An even share would, once the prior is taken out, lift rare classes on any image.
        smoothed = targets.lerp((self.counts / self.counts.sum()).to(targets), self.smoothing)
        if self.form == "offset":
            return F.cross_entropy(logits - weights.log(), smoothed)
        return ((weights * targets).sum(1) * F.cross_entropy(logits, smoothed, reduction="none")).mean()

    def _tilt(self, beta: Tensor) -> Tensor:
        return class_weights(self.counts + _TOO_FEW, beta) ** self.oversampling
