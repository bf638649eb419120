"""The refit gain: the change in held-out R² when a linear head learns from augmented images instead of plain ones."""

from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from faa.search.context import SearchContext
from faa.search.features import Features
from faa.search.folds import Fold, evenly
from faa.search.frozen import Frozen

# A network in training absorbs more than a linear head can, so it still gains from what costs the head a little.
# The more there is left to learn, the more it gains.
_TOLERATED_SHARE = 0.15  # of the variance that the plain head leaves unexplained
_LEAST_TOLERANCE = 4  # points of R². Less would be within the noise of a gain
_MOST_LOST = 0.75  # of the R², where that is less
HELD_OUT_IMAGES = 800  # at most
_PENALTIES = (0.1, 0.3, 1, 3, 10)  # for feature vectors with a mean square length of 1


class Refit:
    """A ridge regression from frozen features to one-hot labels, in which all classes weigh the same."""

    def __init__(self, train: Frozen, held_out: Frozen, classes: int) -> None:
        self.train = train
        self._train_weights = class_balancing(train.labels).sqrt()[:, None]
        self._held_out_weights = class_balancing(held_out.labels).sqrt()[:, None]
        self._centre = (self._train_weights**2 * train.clean).mean(0)
        self._scale = (train.clean - self._centre).square().sum(1).mean().sqrt().clamp(min=1e-6)
        shares = (self._train_weights**2 * F.one_hot(train.labels, classes)).mean(0)
        self._train_targets = F.one_hot(train.labels, classes) - shares
        self._held_out_targets = F.one_hot(held_out.labels, classes) - shares
        self._held_out = self._standardised(held_out.clean)
        self._penalty = max(_PENALTIES, key=lambda penalty: self.r2(self._predictions(train.clean, penalty)))
        self._plain_r2 = self.r2(self._predictions(train.clean, self._penalty))

    @classmethod
    def on_fold(cls, context: SearchContext, fold: Fold, rng: np.random.Generator) -> Self:
        """Learn from a slice of D_M, and be scored on D_A."""
        architecture = context.plan.architecture
        features = Features(fold.model(context), architecture.image_size)
        train = Frozen(features, context, evenly(context, fold.d_m, context.slice, rng))
        held_out = Frozen(features, context, evenly(context, fold.d_a, HELD_OUT_IMAGES, rng))
        return cls(train, held_out, architecture.classes)

    @property
    def tolerance(self) -> float:
        """The largest loss, in points of R², at which an augmentation is still used."""
        return min(max(_TOLERATED_SHARE * (100 - self._plain_r2), _LEAST_TOLERANCE), _MOST_LOST * self._plain_r2)

    def gain(self, augmented: Tensor) -> float:
        """In points of R², for augmented copies of `train.pixels`."""
        return self.r2(self.refitted(augmented)) - self._plain_r2

    def refitted(self, augmented: Tensor) -> Tensor:
        """Fit the head to augmented copies of `train.pixels`, and return its held-out predictions (n, classes)."""
        return self._predictions(self.train.after(augmented), self._penalty)

    def r2(self, predictions: Tensor) -> float:
        """In %. It is that of the best positive multiple of the predictions, since a ridge shrinks them."""
        weights = self._held_out_weights
        cosine = F.cosine_similarity((weights * predictions).flatten(), (weights * self._held_out_targets).flatten(), 0)
        return 100 * float(cosine.clamp(min=0)) ** 2

    def _standardised(self, features: Tensor) -> Tensor:
        return (features - self._centre).div_(self._scale)

    def _predictions(self, features: Tensor, penalty: float) -> Tensor:
        inputs = self._standardised(features).mul_(self._train_weights)
        targets = self._train_weights * self._train_targets
        if len(inputs) > inputs.shape[1]:
            return self._held_out @ _solve(inputs.T @ inputs, penalty, inputs.T @ targets)
        return self._held_out @ (inputs.T @ _solve(inputs @ inputs.T, penalty, targets))  # the smaller, dual system


def _solve(gram: Tensor, penalty: float, targets: Tensor) -> Tensor:
    """Features that aren't finite give NaN, and no exception."""
    gram.diagonal().add_(penalty)
    return torch.cholesky_solve(targets, torch.linalg.cholesky_ex(gram).L)


def class_balancing(labels: Tensor) -> Tensor:
    """Return a weight for each image. Every class has the same total, and the mean is 1."""
    weights = 1 / labels.bincount()[labels]
    return weights / weights.mean()
