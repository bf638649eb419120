"""Optimiser settings and learning-rate schedules."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Self


@dataclass(frozen=True, kw_only=True)
class Recipe:
    optimiser: Literal["sgd", "adamw"] = "sgd"  # SGD has momentum 0.9
    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    nesterov: bool = False
    schedule: Literal["steps", "cosine", "linear"]
    warm_up: float = 0  # as a share of the run, so that a shortened run keeps the schedule's shape
    label_smoothing: float = 0
    most_steps: int | None = None  # in an epoch, when a time budget allows no whole ones

    def lasting(self, epochs: int | None) -> Self:
        return replace(self, epochs=epochs or self.epochs)

    def steps_per_epoch(self, images: int) -> int:
        return max(min(images // self.batch_size, self.most_steps or images), 1)

    def images_seen(self, images: int) -> int:
        return self.epochs * self.steps_per_epoch(images) * min(self.batch_size, images)

    def rate_at(self, elapsed: float) -> float:
        """The learning rate when a share `elapsed` of the run has passed."""
        if elapsed < self.warm_up:
            return self.learning_rate * elapsed / self.warm_up
        remaining = (1 - elapsed) / (1 - self.warm_up)
        match self.schedule:
            case "steps":
                return self.learning_rate * 0.1 ** ((elapsed >= 0.5) + (elapsed >= 0.85))
            case "cosine":
                return self.learning_rate * (1 - math.cos(math.pi * remaining)) / 2
            case "linear":
                return self.learning_rate * remaining


# statsu1990/yoto_class_balanced_loss
REFERENCE = Recipe(epochs=100, batch_size=128, learning_rate=0.1, weight_decay=5e-4, schedule="steps")
# Lim et al., Fast AutoAugment
PAPER = Recipe(
    epochs=200, batch_size=128, learning_rate=0.1, weight_decay=2e-4, nesterov=True, schedule="cosine", warm_up=5 / 200
)
QUICK = Recipe(
    epochs=100,
    batch_size=64,
    learning_rate=0.15,
    weight_decay=1e-3,
    nesterov=True,
    schedule="linear",
    warm_up=0.2,
    label_smoothing=0.1,
)
FINE_TUNE = Recipe(
    optimiser="adamw",
    epochs=8,
    batch_size=32,
    learning_rate=1.5e-3,
    weight_decay=0.02,
    schedule="cosine",
    warm_up=0.25,
    label_smoothing=0.1,
)

Overrides = Callable[[Recipe], Recipe]  # puts in what the user has asked for


def _for_resnets(images: int, overrides: Overrides) -> Recipe:
    """Weight decay acts once a step. Long runs get less of it, so that its total stays near the reference's."""
    recipe = overrides(replace(QUICK, batch_size=64 if images <= 20_000 else 128))
    steps = recipe.epochs * recipe.steps_per_epoch(images)
    return replace(recipe, weight_decay=min(QUICK.weight_decay, 7 / steps))


def _for_fine_tuning(images: int, overrides: Overrides) -> Recipe:
    """On few images, it lasts longer, to reach 300 steps."""
    epochs = 300 // overrides(FINE_TUNE).steps_per_epoch(images)
    return FINE_TUNE.lasting(min(max(FINE_TUNE.epochs, epochs), 50))


# By the names that the networks' registry uses. Each takes the number of training images.
RECIPES: dict[str, Callable[[int, Overrides], Recipe]] = {
    "quick": lambda images, overrides: QUICK,
    "resnet": _for_resnets,
    "paper": lambda images, overrides: PAPER,
    "reference": lambda images, overrides: REFERENCE,
    "adamw": lambda images, overrides: replace(FINE_TUNE, epochs=100, batch_size=64, learning_rate=1e-3),
    "fine-tune": _for_fine_tuning,
    "fine-tune-gently": lambda images, overrides: replace(_for_fine_tuning(images, overrides), learning_rate=1e-4),
}
