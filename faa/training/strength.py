"""How much of a policy an epoch trains with."""

from collections.abc import Sequence

from faa.augment.policy import Policy
from faa.training.recipes import Recipe

_FINAL_FIT = 0.8  # of the way from chance to every training image right


def choose_strength(policy: Policy | None, recipe: Recipe, classes: int, accuracies: Sequence[float]) -> float:
    """Return the factor, from 0 to 1, for the probabilities in a policy's sub-policies.

    Augmentation helps a network that fits its training images, and holds back one that doesn't. So an adaptive policy
    is at full strength while the epochs' balanced training `accuracies` keep pace, and weakens when they fall behind.
    """
    if recipe.head_only:
        return 0
    if policy and policy.full_strength_epochs:
        return min(recipe.epochs / policy.full_strength_epochs, 1)
    if not (policy and policy.is_adaptive and accuracies):
        return 1
    chance = 1 / classes
    fit = max(accuracies[-1] - chance, 0) / (1 - chance)
    pace = _FINAL_FIT * min(len(accuracies) / recipe.epochs, 1) ** 0.5
    return min(fit / pace, 1) ** 2
