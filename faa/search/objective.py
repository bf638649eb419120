"""What a candidate's score means. Lower is better.

Each objective takes a frozen model and its log-probabilities (sub-policies, n, C) on augmented copies of D_A.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor

from faa.search.frozen_model import FrozenModel
from faa.search.settings import ObjectiveName

BUDGET = 0.2


def budgeted(frozen: FrozenModel, views: Tensor) -> Tensor:
    """Change what the model sees as much as possible, for a limited loss of its confidence in the true class."""
    # From 0 for the same ranking of the classes, to 1 for an unrelated one
    change = (1 - F.cosine_similarity(_centred(views), _centred(frozen.clean), dim=2)).clamp(0, 1).sqrt()
    return 3 * (frozen.damage(views) - BUDGET).clamp(min=0) - frozen.weights @ change.mean(0)


def mean_loss(frozen: FrozenModel, views: Tensor) -> Tensor:
    """The paper's: cross-entropy on the union of D_A's augmented copies."""
    return frozen.weights @ -frozen.of_true_class(views).mean(0)


def any_of_five(frozen: FrozenModel, views: Tensor) -> Tensor:
    """That of the authors' code: the share of images that no copy gets right."""
    return frozen.weights @ frozen.errors(views).all(0).float()


def _centred(views: Tensor) -> Tensor:
    return views - views.mean(-1, keepdim=True)


class Objective(NamedTuple):
    score: Callable[[FrozenModel, Tensor], Tensor]
    sub_policies: int  # in a candidate. With one, each gets its own credit, and no bad one can hide behind good ones


OBJECTIVES: dict[ObjectiveName, Objective] = {
    "budgeted": Objective(budgeted, 1),
    "mean-loss": Objective(mean_loss, 5),
    "any-of-five": Objective(any_of_five, 5),
}
