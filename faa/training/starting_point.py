"""A classifier as its training finds it: scaled to the images, with its dial set and its first or last layer fitted."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from faa.data.images import Images
from faa.data.split.sampling import even_subset
from faa.models.architecture import Architecture
from faa.models.classifier import Classifier
from faa.models.head import heads_of
from faa.models.head_film import HeadFilm
from faa.training.inference import raw_logits
from faa.training.loss import BalancedLoss

_DIAL_POINTS = 65
_WHITENING_PIXELS = 2**18
_NOISE = 0.03  # variance, of normalised images; fainter patterns are not amplified further
_HEAD_IMAGES = 600  # or more, so that each class has a few
_HEAD_RIDGE = 0.01


def untrained(architecture: Architecture, images: Images, loss: BalancedLoss) -> Classifier:
    model = architecture.build(to_train=True)
    if not architecture.pretrained:  # which keeps the scaling that it was trained with
        model.mean, model.std = _scaling(images)
    if model.dial and isinstance(model.film, HeadFilm):
        gaps = model.dial.gap(torch.linspace(0, 1, _DIAL_POINTS))
        model.film.start_at(model.dial.condition(gaps), loss.log_prior(1 - gaps))
    return model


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


def fit_head(model: Classifier, images: Images, log_prior: Tensor, bfloat16: bool) -> None:
    """A random head's first gradients would undo pretrained features (Kumar et al., 2022).

    It is fitted for equal classes, and then given `log_prior`.
    """
    images = images[even_subset(images.labels, max(_HEAD_IMAGES, 10 * model.classes), np.random.default_rng(0))]
    heads = heads_of(model.network, model.classes).values()
    features: dict[Any, list[Tensor]] = {head: [] for head in heads}
    hooks = [
        head.register_forward_pre_hook(lambda head, inputs: features[head].append(inputs[0].float().cpu()))
        for head in heads
    ]
    with torch.autocast(model.mean.device.type, torch.bfloat16, enabled=bfloat16):
        raw_logits(model.eval(), images, [1], views=["Original"])
    for hook in hooks:
        hook.remove()
    for head, batches in features.items():
        pooled = torch.cat(batches).view(len(images), head.weight.shape[1], -1).mean(2)
        weight, bias = _logistic_regression(pooled, torch.from_numpy(images.labels), model.classes)
        head.weight.detach().copy_(weight.view(head.weight.shape))
        head.bias.detach().copy_(bias + log_prior)


def _logistic_regression(features: Tensor, labels: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    centre = features.mean(0)
    spread = (features - centre).square().mean().sqrt().clamp(min=1e-6)
    standard = (features - centre) / spread
    offset = labels.bincount(minlength=classes).clamp(min=1).log()
    weight = torch.zeros(classes, features.shape[1], requires_grad=True)
    bias = torch.zeros(classes, requires_grad=True)
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        value = F.cross_entropy(F.linear(standard, weight, bias) + offset, labels) + _HEAD_RIDGE * weight.square().sum()
        value.backward()
        return value

    optimiser.step(loss)
    scaled = weight.detach() / spread
    return scaled, bias.detach() - scaled @ centre
