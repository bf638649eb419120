"""Optimiser settings and learning-rate schedules."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Self

from faa.augment.crop_names import Crop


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
    warm_up_steps: int = 0  # however short the run; Adam's first steps at the full rate would wreck pretrained features
    muon: float = 0  # if not 0, Muon moves the inner convolutions, at this multiple of the rate
    head_lr_scale: float = 1  # the last layer's, as a multiple of the rate
    label_smoothing: float = 0
    crop: Crop = "crop"
    whitens: bool = False  # the first layer learns as if its patches were whitened
    frozen: float = 0  # the share of a pretrained network's blocks that stay as they are, beside its stem
    most_steps: int | None = None  # in an epoch, when a time budget allows no whole ones

    @property
    def fine_tunes(self) -> bool:
        """Whether the head is fitted first, and BatchNorm keeps the statistics of the pretraining."""
        return self.frozen > 0

    @property
    def head_only(self) -> bool:
        """Whether the backbone stays frozen. The one epoch is then a pass over the plain images."""
        return self.frozen == 1

    def only_the_head(self) -> Self:
        return replace(self, epochs=1, batch_size=1, frozen=1)

    def lasting(self, epochs: int | None) -> Self:
        return replace(self, epochs=epochs or self.epochs)

    def steps_per_epoch(self, images: int) -> int:
        return max(min(images // self.batch_size, self.most_steps or images), 1)

    def images_seen(self, images: int) -> int:
        return self.epochs * self.steps_per_epoch(images) * min(self.batch_size, images)

    def lr_of_step(self, step: int, steps: int) -> float:
        """The learning rate at the middle of `step`, in a run of `steps`."""
        lr = self.lr_at((step + 0.5) / steps)
        return min(lr, self.learning_rate * (step + 0.5) / self.warm_up_steps) if self.warm_up_steps else lr

    def lr_at(self, elapsed: float) -> float:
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
SGD = Recipe(
    epochs=100,
    batch_size=64,
    learning_rate=0.15,
    weight_decay=1e-3,
    nesterov=True,
    schedule="linear",
    warm_up=0.2,
    label_smoothing=0.1,
)
FROM_SCRATCH = replace(SGD, learning_rate=0.04, warm_up=0.03, muon=1.25, whitens=True)
ADAMW = Recipe(
    optimiser="adamw",
    epochs=100,
    batch_size=64,
    learning_rate=1e-3,
    weight_decay=0.02,
    schedule="cosine",
    warm_up=0.25,
    label_smoothing=0.1,
)
FINE_TUNE = replace(
    ADAMW,
    learning_rate=1.5e-3,
    schedule="linear",
    warm_up=0.15,
    warm_up_steps=35,
    muon=5,
    head_lr_scale=0.1,
    crop="shrink",
    frozen=0.25,
)
# Networks without BatchNorm, such as transformers, forget their pretraining at a ResNet's rate.
FINE_TUNE_GENTLY = replace(FINE_TUNE, batch_size=32, learning_rate=5e-5, muon=0, head_lr_scale=1, frozen=0.5)

_ENOUGH_STEPS = 10_000

Overrides = Callable[[Recipe], Recipe]  # puts in what the user has asked for


def _from_scratch(images: int, overrides: Overrides) -> Recipe:
    """Size the recipe. A long run gets larger batches, and less weight decay: in total, about the reference's."""
    seen = overrides(FROM_SCRATCH).epochs * images
    batch_size = next((size for size in (64, 128, 256) if seen / size <= _ENOUGH_STEPS), 512)
    recipe = overrides(replace(FROM_SCRATCH, batch_size=batch_size))
    steps = recipe.epochs * recipe.steps_per_epoch(images)
    return replace(
        recipe,
        weight_decay=min(FROM_SCRATCH.weight_decay, 7 / steps),
        crop="short-crop" if recipe.epochs <= 20 else "crop",
    )


def _seeing(recipe: Recipe, total: int, images: int) -> Recipe:
    """Set 3 to 50 epochs, so that about `total` images are seen. Small data sets get smaller batches."""
    epochs = min(max(round(total / images), 3), 50)
    return replace(recipe, epochs=epochs, batch_size=min(max(images // 8, 16), recipe.batch_size))


# By the names that the networks' registry uses. Each takes the number of training images.
RECIPES: dict[str, Callable[[int, Overrides], Recipe]] = {
    "from-scratch": _from_scratch,
    "paper": lambda images, overrides: PAPER,
    "reference": lambda images, overrides: REFERENCE,
    "adamw": lambda images, overrides: ADAMW,
    "fine-tune": lambda images, overrides: _seeing(FINE_TUNE, 16_000, images),
    "fine-tune-gently": lambda images, overrides: _seeing(FINE_TUNE_GENTLY, 10_000, images),
}
