"""A logistic regression on frozen features."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from faa.data.images import Images
from faa.data.split.sampling import even_subset
from faa.models.architecture import Architecture
from faa.models.classifier import Classifier
from faa.models.head import heads_of
from faa.progress import Advance, ignore
from faa.training.features import head_inputs

_IMAGES_BEFORE_A_TRAINING = 600  # or more, so that each class has a few
_RIDGE = 0.01


def fit_head(
    model: Classifier,
    architecture: Architecture,
    images: Images,
    log_prior: Tensor,
    most: int | None = None,
    advance: Advance = ignore,
) -> tuple[Tensor, Tensor]:
    """Fit the model's last layer for equal classes, and give it `log_prior`. Return its logits, and their labels.

    Before a training, a random head's first gradients would undo learned features (Kumar et al., 2022).
    """
    most = most or max(_IMAGES_BEFORE_A_TRAINING, 10 * model.classes)
    images = images[even_subset(images.labels, most, np.random.default_rng(0))]
    labels = torch.from_numpy(images.labels)
    heads = heads_of(model.network, model.classes).values()
    features = head_inputs(model, architecture, images, advance).split([head.weight.shape[1] for head in heads], 1)
    logits = []
    for head, inputs in zip(heads, features, strict=True):
        weight, bias = logistic_regression(inputs, labels, model.classes)
        head.weight.detach().copy_(weight.view(head.weight.shape))
        if head.bias is not None:
            head.bias.detach().copy_(bias + log_prior)
        logits.append(F.linear(inputs, weight, bias + log_prior))
    return torch.stack(logits).mean(0), labels


@torch.enable_grad()
def logistic_regression(features: Tensor, labels: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """Return the weight and the bias, for equal classes."""
    centre = features.mean(0)
    spread = (features - centre).square().mean().sqrt().clamp(min=1e-6)
    standard = (features - centre) / spread
    offset = labels.bincount(minlength=classes).clamp(min=1).log()
    weight = torch.zeros(classes, features.shape[1], requires_grad=True)
    bias = torch.zeros(classes, requires_grad=True)
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        value = F.cross_entropy(F.linear(standard, weight, bias) + offset, labels) + _RIDGE * weight.square().sum()
        value.backward()
        return value

    optimiser.step(loss)
    scaled = weight.detach() / spread
    return scaled, bias.detach() - scaled @ centre
