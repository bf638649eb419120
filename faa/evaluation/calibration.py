"""Setting a trained model's threshold and temperature on validation logits."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from faa.data.findings import listed
from faa.data.images import Indices, Mask
from faa.errors import InputError
from faa.evaluation.logits import Logits, Table, leads
from faa.models.classifier import Classifier
from faa.recall import RecallTarget

_TEMPERATURES = (0.1, 10)
_MARGIN = 1e-3  # of a logit, so that rounding doesn't lose the image at the threshold


def calibrate(
    model: Classifier, validation: Logits, beta: float, classes: Sequence[str], target: RecallTarget | None
) -> None:
    logits = validation.at(beta)
    thresholds = np.zeros(len(classes), np.float32)
    if target:
        label = classes.index(target.label)
        sign = -1 if target.is_normal else 1
        scores = sign * leads(logits)[:, label]
        positive = positives(validation.labels, classes, target)
        thresholds[label] = sign * threshold_for(scores, positive, validation.clusters, target.share)
    model.thresholds.copy_(torch.from_numpy(thresholds))
    model.temperature.fill_(temperature_for(logits - thresholds, validation.labels))


def positives(labels: Indices, classes: Sequence[str], target: RecallTarget) -> Mask:
    if target.label not in classes:
        raise InputError(f"{target.flags}: there is no such class. There are {listed(classes, 20)}.")
    return (labels == classes.index(target.label)) != target.is_normal


def threshold_for(scores: np.ndarray, positive: Mask, clusters: Indices, share: float) -> float:
    """Return the score that a `share` of new positive images exceeds, on average.

    This is split conformal prediction with the cluster as the unit: the k-th highest of n known clusters lies below
    k / (n + 1) of new ones. The model's own threshold of 0 stays if a higher one would spare no false alarm.
    """
    order = np.argsort(-scores[positive], kind="stable")
    _, inverse, sizes = np.unique(clusters[positive][order], return_inverse=True, return_counts=True)
    ranks = np.cumsum(1 / sizes[inverse])
    enough_for_the_known = ranks[np.searchsorted(ranks, share * len(sizes) - 1e-9)]
    rank = max(share * (len(sizes) + 1), enough_for_the_known)
    threshold = float(np.interp(rank, ranks, scores[positive][order])) - _MARGIN
    spared = ~positive & (scores > 0) & (scores <= threshold)
    return threshold if spared.any() else min(threshold, 0)


def threshold_note(
    labels: Indices, clusters: Indices, classes: Sequence[str], target: RecallTarget, remedy: str
) -> str:
    """Describe the threshold's validation images. Too few stop `--recall`, and lower the guarantee of `--catch`."""
    positive = positives(labels, classes, target)
    count = len(np.unique(clusters[positive]))
    needed = math.ceil(target.share / (1 - target.share) - 1e-9)
    groups = f" in {count:,} group(s)" if count < positive.sum() else ""
    found = f"{positive.sum():,} validation image(s){groups}"
    if count >= needed:
        return f"The threshold is set for {target.share:.1%} recall of {target.positives}, on {found}."
    problem = f"{target.flags} needs {needed:,} independent validation images of {target.positives}, and has {found}."
    if not (target.is_normal and count):
        raise InputError(f"{problem} {remedy}")
    return f"{problem} The threshold catches them all, and can promise {count / (count + 1):.0%} of new ones. {remedy}"


def temperature_for(logits: Table, labels: Indices) -> float:
    """Fit the temperature at which the top probability best predicts whether the label is right.

    β and a threshold shift the class priors on purpose, so the fit leaves the other probabilities out. The targets are
    smoothed by 1 / (n + 2), as in Platt scaling.
    """
    smoothing = 1 / (len(labels) + 2)
    right = (logits.argmax(1) == labels).clip(smoothing, 1 - smoothing)

    def cross_entropy(log_temperature: float) -> float:
        confidence = softmax(logits.astype(float) / math.exp(log_temperature), axis=1).max(1).clip(max=1 - 1e-15)
        return float(-np.mean(right * np.log(confidence) + (1 - right) * np.log1p(-confidence)))

    return math.exp(minimize_scalar(cross_entropy, bounds=tuple(map(math.log, _TEMPERATURES))).x)
