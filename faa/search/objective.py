"""What a candidate's score means. Lower is better.

Each objective takes a judge and its views (sub-policies, n, C) of D_A, one for each of the candidate's sub-policies.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import torch.nn.functional as F
from torch import Tensor

from faa.search.judge import Judge

BUDGET = 0.15


def budgeted(judge: Judge, views: Tensor) -> Tensor:
    """Change what the model sees as much as possible, for a limited loss of its confidence in the true class."""
    before, after = judge.of_truth(judge.clean).exp(), judge.of_truth(views).exp().mean(0)
    at_stake = (judge.weights @ before - 1 / views.shape[2]).clamp(min=0.01)
    damage = judge.weights @ (before - after) / at_stake
    # From 0 for the same ranking of the classes, to 1 for an unrelated one
    change = (1 - F.cosine_similarity(_centred(views), _centred(judge.clean), dim=2)).clamp(0, 1).sqrt()
    return 3 * (damage - BUDGET).clamp(min=0) - judge.weights @ change.mean(0)


def mean_loss(judge: Judge, views: Tensor) -> Tensor:
    """The paper's: cross-entropy on the union of D_A's augmented copies."""
    return judge.weights @ -judge.of_truth(views).mean(0)


def any_of_five(judge: Judge, views: Tensor) -> Tensor:
    """That of the authors' code: the share of images that no copy gets right."""
    return judge.weights @ (views.argmax(2) != judge.labels).all(0).float()


def _centred(views: Tensor) -> Tensor:
    return views - views.mean(-1, keepdim=True)


class Objective(NamedTuple):
    score: Callable[[Judge, Tensor], Tensor]
    sub_policies: int  # in a candidate. With one, each gets its own credit, and no bad one can hide behind good ones


ObjectiveName = Literal["budgeted", "mean-loss", "any-of-five"]
OBJECTIVES: dict[ObjectiveName, Objective] = {
    "budgeted": Objective(budgeted, 1),
    "mean-loss": Objective(mean_loss, 5),
    "any-of-five": Objective(any_of_five, 5),
}
