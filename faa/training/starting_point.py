"""Initialisation: input normalisation, FiLM's class priors, and a whitened first layer."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from faa.data.images import Images
from faa.models.architecture import Architecture
from faa.models.classifier import Classifier, fold_film
from faa.models.head import heads_of
from faa.models.head_film import HeadFilm
from faa.runs.models import read_model
from faa.training.loss import BalancedLoss

_FIT_POINTS = 65
_WHITENING_PIXELS = 2**18
_NOISE = 0.03  # variance, of normalised images; fainter patterns are not amplified further


def untrained(architecture: Architecture, images: Images, loss: BalancedLoss) -> Classifier:
    model = architecture.build(to_train=True)
    if architecture.earlier_run:
        _continue(model, architecture)
    elif not architecture.pretrained:  # which keeps the scaling that it was trained with
        model.mean, model.std = _scaling(images)
    if model.beta_range and isinstance(model.film, HeadFilm):
        gaps = model.beta_range.gap(torch.linspace(0, 1, _FIT_POINTS))
        model.film.start_at(model.beta_range.condition(gaps), loss.log_prior(1 - gaps))
    return model


def _continue(model: Classifier, architecture: Architecture) -> None:
    """Take an earlier run's scaling and network, but for the last layer, since the classes may differ."""
    assert architecture.earlier_run
    builder = architecture.model if callable(architecture.model) else None
    earlier = fold_film(read_model(architecture.earlier_run, builder, "cpu"), beta=1)
    heads = tuple(f"{name}." for name in heads_of(earlier.network, earlier.classes))
    kept = {name: value for name, value in earlier.network.state_dict().items() if not name.startswith(heads)}
    model.network.load_state_dict(model.network.state_dict() | kept)
    model.mean = earlier.mean
    model.std = earlier.std


def _sample(images: Images, enough: int) -> Tensor:
    return images.sample(enough).tensors(torch.device("cpu"))[0]


def _scaling(images: Images) -> tuple[Tensor, Tensor]:
    """Each channel's mean and standard deviation."""
    sample = _sample(images, min(2000, 2**23 // images.pixels.shape[-1] ** 2))
    return sample.mean((0, 2, 3)).view(-1, 1, 1), sample.std((0, 2, 3)).clamp(min=0.01).view(-1, 1, 1)


def whiten_stem(model: Classifier, images: Images) -> RemovableHandle:
    """Have the first convolution learn as one behind a fixed whitening layer would, though there is no such layer.

    Neighbouring pixels are so alike that gradients otherwise see little but a patch's brightness. For W = V Z, where Z
    whitens the patches, a step of V is a step of W whose gradient is multiplied by Z².
    """
    stem: Any = next(layer for layer in model.network.modules() if isinstance(layer, nn.Conv2d))
    mean, std = _scaling(images)  # the model's own are on its device
    sample = (_sample(images, _WHITENING_PIXELS // images.pixels.shape[-1] ** 2 + 1) - mean) / std
    patches = F.unfold(sample, stem.kernel_size, padding=stem.padding, stride=stem.stride).mT.flatten(0, 1).double()
    variances, axes = torch.linalg.eigh(patches.T @ patches / len(patches))
    whitening = (axes * (variances + _NOISE).rsqrt() @ axes.T).to(stem.weight)
    squared = whitening @ whitening
    weight = stem.weight.detach()
    weight.copy_((weight.flatten(1) @ whitening).view(weight.shape))
    return stem.weight.register_hook(lambda gradient: (gradient.flatten(1) @ squared).view(gradient.shape))
