"""Likely wrong labels: those that a head which has not learned from an image disagrees with."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from faa.data.images import Images, Indices, Mask
from faa.data.split.sampling import partition
from faa.errors import InputError
from faa.training.linear_head import logistic_regression

_FOLDS = 5


class Suspect(NamedTuple):
    """An image whose `label` may be wrong. `score`, from 0 to 1, is the probability of the other classes."""

    path: str
    label: str
    suggested: str
    score: float


def likely_wrong(features: Tensor, images: Images, classes: int) -> tuple[Indices, Indices, np.ndarray]:
    """Return the rows of the suspects, the likeliest first, with their suggested classes and scores."""
    if len(np.unique(np.asarray(images.clusters))) < _FOLDS:
        raise InputError(f"An audit needs {_FOLDS} or more independent images or groups. Add some.")
    folds = partition(images, _FOLDS, np.random.default_rng(0).random(len(images)))
    labels = images.labels
    rows = np.arange(len(labels))
    first = _out_of_fold(features, labels, classes, folds, np.ones(len(labels), bool))
    # Wrong labels mislead the heads too, so they are fitted again without the most doubtful ones.
    trusted = first[rows, labels] >= first.max(1) / 2
    probabilities = _out_of_fold(features, labels, classes, folds, trusted) * images.counts(classes)
    probabilities /= probabilities.sum(1, keepdims=True)
    suggested = probabilities.argmax(1)
    own = probabilities[rows, labels]
    order = np.argsort(own, kind="stable")
    suspects = order[(suggested != labels)[order]]
    return suspects, suggested[suspects], 1 - own[suspects]


def _out_of_fold(features: Tensor, labels: Indices, classes: int, folds: Indices, trusted: Mask) -> np.ndarray:
    """Return each image's probabilities for equal classes, from the `trusted` images of the other folds."""
    probabilities = np.zeros((len(labels), classes))
    for fold in range(_FOLDS):
        held = folds == fold
        taught = ~held & trusted if (~held & trusted).any() else ~held
        weight, bias = logistic_regression(features[taught], torch.from_numpy(labels[taught]), classes)
        probabilities[held] = F.linear(features[held], weight, bias).double().softmax(1).numpy()
    return probabilities
