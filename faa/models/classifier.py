"""A network with its input normalisation, its β range, its test-time augmentation and its calibration."""

import copy
from collections.abc import Sequence

import safetensors.torch
import torch
from torch import Tensor, nn

from faa.augment.views import VIEWS, View
from faa.errors import InputError
from faa.models.beta_range import BetaRange
from faa.models.block_film import BlockFilm
from faa.models.head_film import HeadFilm

Beta = float | Tensor | None

WEIGHTS = "model.safetensors"  # in a run folder. It is written last, so it marks a finished training


class Classifier(nn.Module):
    """Maps float images (n, C, H, W) in [0, 1] to logits. A YOTO model also takes β: one value, or one per image."""

    mean: Tensor
    std: Tensor
    thresholds: Tensor  # (classes,): by how much each logit must lead
    temperature: Tensor

    def __init__(
        self,
        network: nn.Module,
        channels: int,
        classes: int,
        beta_range: BetaRange | None = None,
        film: HeadFilm | BlockFilm | None = None,
    ) -> None:
        super().__init__()
        self.network = network
        self.classes = classes
        self.beta_range = beta_range
        self.film = film
        self.chosen_beta: float | None = None  # stands in when no β is given
        self.views: Sequence[View] = ("Original",)
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("std", torch.ones(channels, 1, 1))
        self.register_buffer("thresholds", torch.zeros(classes))
        self.register_buffer("temperature", torch.ones(()))

    def forward(self, images: Tensor, beta: Beta = None) -> Tensor:
        if self.training:
            return self.raw_logits(images, [beta], ("Original",))[0]
        return self.calibrated(self.raw_logits(images, [beta], self.views)[0])

    def raw_logits(self, images: Tensor, betas: Sequence[Beta], views: Sequence[View]) -> Tensor:
        """The mean over `views` at each β, (betas, n, classes)."""
        images = (images - self.mean) / self.std
        if len(views) > 1:
            images = torch.cat([VIEWS[view](images) for view in views])
        if self.film is None:
            logits = self.network(images)[None]
        else:
            conditions = torch.stack([self._condition(beta).flatten() for beta in betas])
            one_each = conditions.shape[1] > 1
            logits = self.film(self.network, images, conditions.tile(len(views)) if one_each else conditions)
        return logits.unflatten(1, (len(views), -1)).mean(1)

    def calibrated(self, logits: Tensor) -> Tensor:
        return (logits - self.thresholds) / self.temperature

    def _condition(self, beta: Beta) -> Tensor:
        beta = self.chosen_beta if beta is None else beta
        if beta is None or self.beta_range is None:
            raise InputError("No β was chosen for this YOTO model, so pass one, such as beta=0.999.")
        if self.training and isinstance(beta, Tensor) and not beta.is_cpu:  # a check would make the device wait
            return self.beta_range.condition(1 - beta)
        gap = 1 - torch.as_tensor(beta, dtype=torch.float64, device="cpu")
        if not ((gap >= 0) & (gap <= 1)).all():
            raise InputError(f"β runs from 0 to 1, and {beta} is not in that range.")
        return self.beta_range.condition(gap).to(self.mean.device)


def fold_film(model: Classifier, beta: float | None = None) -> Classifier:
    """Return a copy that is fixed at `beta`, or else at the chosen β. Its `network` is an ordinary one."""
    model = copy.deepcopy(model).eval()
    if model.film is not None:
        model.network = model.film.fold(model.network, model._condition(beta))
        model.film = model.beta_range = None
        model.chosen_beta = model.chosen_beta if beta is None else beta
    return model.eval()


def save_weights(model: nn.Module) -> bytes:
    return save_tensors(model.state_dict())


def save_tensors(tensors: dict[str, Tensor]) -> bytes:
    """Serialise as safetensors, which unlike a pickle can't carry code."""
    return safetensors.torch.save(
        {name: value.cpu().clone(memory_format=torch.contiguous_format) for name, value in tensors.items()}
    )
