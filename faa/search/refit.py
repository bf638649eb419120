"""The refit gain: the change in held-out R² when a linear head learns from augmented images instead of plain ones."""

from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from faa.augment.policy import SubPolicy
from faa.search.context import SearchContext
from faa.search.folds import Fold, evenly
from faa.search.frozen import Examples, Frozen

# A network in training absorbs more than a linear head can, so it still gains from what costs the head a little.
# The more there is left to learn, the more it gains.
_TOLERATED_SHARE = 0.15  # of the variance that the plain head leaves unexplained
_LEAST_TOLERANCE = 4  # points of R². Less would be within the noise of a gain
_MOST_LOST = 0.75  # of the R², where that is less
_DENSE_SHARE = 0.25  # of that tolerance. Where every pixel is an example, a network overfits less, and gains less
_PENALTIES = (0.1, 0.3, 1, 3, 10)  # for feature vectors with a mean square length of 1
_LEAST_VARIANCE = 0.01  # as a share of the largest. A class that hardly occurs must not weigh as much as the others


class Refit:
    """A ridge regression from frozen features to targets, in which all classes weigh the same.

    Where an image has one class, its row is weighted. Any other targets are standardised class by class.
    """

    def __init__(self, train: Frozen, held_out: Frozen) -> None:
        self.train = train
        plain = train.examples()
        scored = held_out.examples()
        self._train_weights = train.row_weights().sqrt()[:, None]
        self._held_out_weights = held_out.row_weights().sqrt()[:, None]
        self._centre = (self._train_weights**2 * plain.features).mean(0)
        self._scale = (plain.features - self._centre).square().sum(1).mean().sqrt().clamp(min=1e-6)
        self.mean_target = (self._train_weights**2 * plain.targets).mean(0)
        variances = (plain.targets - self.mean_target).square().mean(0)
        self._spread = 1 if train.has_classes else (variances + _LEAST_VARIANCE * variances.max() + 1e-12).sqrt()
        self._held_out = self._standardised(scored.features)
        self._held_out_targets = (scored.targets - self.mean_target) / self._spread
        self._penalty = max(_PENALTIES, key=lambda penalty: self.r2(self._predictions(plain, penalty)))
        self._plain_r2 = self.r2(self._predictions(plain, self._penalty))

    @classmethod
    def on_fold(cls, context: SearchContext, fold: Fold, rng: np.random.Generator) -> Self:
        """Learn from a slice of D_M, and be scored on D_A."""
        features = fold.features(context)
        train = Frozen(features, context, evenly(context, fold.d_m, context.slice, rng))
        return cls(train, Frozen(features, context, evenly(context, fold.d_a, context.held_out, rng)))

    @property
    def tolerance(self) -> float:
        """The largest loss, in points of R², at which an augmentation is still used."""
        tolerance = max(_TOLERATED_SHARE * (100 - self._plain_r2), _LEAST_TOLERANCE)
        return min(tolerance * (_DENSE_SHARE if self.train.is_dense else 1), _MOST_LOST * self._plain_r2)

    def gain(self, augmented: Examples) -> float:
        """Return the refit gain of augmented copies of the `train` images, in points of R²."""
        return self.r2(self.refitted(augmented)) - self._plain_r2

    def gain_of(self, steps: SubPolicy, draws: torch.Generator) -> float:
        return self.gain(self.train.augmented(steps, draws))

    def refitted(self, augmented: Examples) -> Tensor:
        """Fit the head to augmented copies of the `train` images. Return its held-out predictions (rows, classes)."""
        return self._predictions(augmented, self._penalty)

    def r2(self, predictions: Tensor) -> float:
        """Return R² in %, for the best positive multiple of the predictions, since a ridge shrinks them."""
        weights = self._held_out_weights
        cosine = F.cosine_similarity((weights * predictions).flatten(), (weights * self._held_out_targets).flatten(), 0)
        return 100 * float(cosine.clamp(min=0)) ** 2

    def _standardised(self, features: Tensor) -> Tensor:
        return (features - self._centre).div_(self._scale)

    def _predictions(self, examples: Examples, penalty: float) -> Tensor:
        inputs = self._standardised(examples.features).mul_(self._train_weights)
        targets = self._train_weights * ((examples.targets - self.mean_target) / self._spread)
        if len(inputs) > inputs.shape[1]:
            weights = _solve(inputs.T @ inputs, penalty, inputs.T @ targets).T
        else:  # the smaller, dual system
            weights = _solve(inputs @ inputs.T, penalty, targets).T @ inputs
        return (weights @ self._held_out.T).T  # with the few classes as rows, MKL is several times faster


def _solve(gram: Tensor, penalty: float, targets: Tensor) -> Tensor:
    """Solve the ridge system. Features that aren't finite give NaN, and no exception."""
    gram.diagonal().add_(penalty)
    return torch.cholesky_solve(targets, torch.linalg.cholesky_ex(gram).L)
