"""How much of a policy an epoch trains with."""

from faa.augment.policy import Policy
from faa.training.recipes import Recipe

_FIT_FOR_FULL_STRENGTH = 0.8  # of the way from chance to every training image right


def choose_strength(policy: Policy | None, recipe: Recipe, classes: int, last_accuracy: float | None) -> float:
    """Return the factor, from 0 to 1, for the probabilities in a policy's sub-policies.

    Augmentation helps a network that fits its training images, and holds back one that doesn't. So an adaptive policy
    follows the last epoch's balanced training accuracy, which reflects the network, the data and the time so far.
    """
    if policy and policy.full_strength_epochs:
        return min(recipe.epochs / policy.full_strength_epochs, 1)
    if not (policy and policy.is_adaptive):
        return 1
    if last_accuracy is None:  # a fine-tuning starts with a fitted head
        return 1 if recipe.fine_tunes else 0
    chance = 1 / classes
    fit = max(last_accuracy - chance, 0) / (1 - chance)
    return min(fit / _FIT_FOR_FULL_STRENGTH, 1) ** 2
