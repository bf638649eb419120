"""Setting a trained model's threshold and temperature on validation images."""

import math

import torch
import torch.nn.functional as F
from scipy.optimize import minimize_scalar
from torch import Tensor

from faa.data.images import Images
from faa.models.classifier import Classifier

_TEMPERATURES = (0.1, 10)


def calibrate(model: Classifier, logits: Tensor, validation: Images, normal: int | None, catch: float) -> None:
    """`logits` are the model's raw ones for validation images, on the CPU."""
    labels = torch.tensor(validation.labels)
    if normal is not None:
        model.thresholds[normal] = threshold_for(logits, labels, torch.tensor(validation.clusters), normal, catch)
    model.temperature.fill_(temperature_for(logits - model.thresholds.cpu(), labels))


def threshold_for(logits: Tensor, labels: Tensor, clusters: Tensor, normal: int, catch: float) -> float:
    """By how much the `normal` logit must lead, so that a share `catch` of other classes' images isn't called normal.

    This is split conformal prediction, so the share holds on average for new images, and not only for these. The unit
    is a cluster: each of the n known ones weighs 1 / (n + 1), and a new one takes the rest.
    """
    others = logits.index_fill(1, torch.tensor(normal), -math.inf)
    leads = logits[:, normal] - others.amax(1)
    abnormal, order = leads[labels != normal].sort()
    _, places, sizes = clusters[labels != normal][order].unique(return_inverse=True, return_counts=True)
    caught = (1 / sizes[places].double()).cumsum(0) / (len(sizes) + 1)
    last_caught = abnormal[min(int((caught < catch - 1e-9).sum()), len(abnormal) - 1)]
    passed = leads[leads > last_caught]
    return float((last_caught + passed.min()) / 2 if len(passed) else last_caught + 1e-3)


def clusters_needed(catch: float) -> int:
    """Fewer independent validation images of the other classes can't vouch for so large a share."""
    return math.ceil(catch / (1 - catch) - 1e-9)


def temperature_for(logits: Tensor, labels: Tensor) -> float:
    """The divisor of the logits under which a label's probability best foretells whether it is right.

    β and a threshold tilt the classes on purpose, so the fit leaves the other probabilities out. As in Platt scaling,
    each outcome is doubted by one image in n + 2; else n right answers would mean certainty.
    """
    doubt = 1 / (len(labels) + 2)
    right = (logits.argmax(1) == labels).double().clamp(doubt, 1 - doubt)

    def loss(log_temperature: float) -> float:
        confidence = (logits.double() / math.exp(log_temperature)).softmax(1).amax(1)
        return float(F.binary_cross_entropy(confidence, right))

    return math.exp(minimize_scalar(loss, bounds=tuple(map(math.log, _TEMPERATURES))).x)
