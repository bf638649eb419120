"""Steps 1 and 2 of the search: splits into D_M and D_A, and a model of each D_M that has seen no augmentation."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import safetensors.torch
import torch

from faa.augment.baselines import resolve
from faa.data.families import in_families
from faa.data.images import Images, Indices
from faa.data.splits import even_subset, hold_out
from faa.errors import InputError
from faa.models.classifier import save_weights
from faa.progress import Advance
from faa.search.judge import Judge
from faa.search.settings import SearchSettings
from faa.training.batches import seed_of
from faa.training.loop import Trainer
from faa.training.plan import Plan
from faa.training.recipes import PAPER, QUICK, Recipe

D_A_SHARE = 0.4


@dataclass(frozen=True)
class Context:
    """What every unit of one search shares."""

    images: Images
    plan: Plan
    settings: SearchSettings
    device: torch.device


@dataclass(frozen=True)
class Fold:
    index: int
    d_m: Indices  # trains the model
    d_a: Indices  # scores augmentations
    weights: bytes = b""

    def trained(self, weights: bytes) -> Self:
        return replace(self, weights=weights)

    def judge(self, context: Context, rows: Indices) -> Judge:
        with torch.random.fork_rng([]):
            model = context.plan.architecture.build()
        model.load_state_dict(safetensors.torch.load(self.weights))
        counts = np.bincount(context.images.labels[self.d_m], minlength=context.plan.architecture.classes)
        bfloat16 = context.plan.architecture.uses_bfloat16(context.device)
        return Judge(
            model.to(context.device).eval(), context.images[rows], None if context.settings.paper else counts, bfloat16
        )

    def size(self, limit: int | None) -> int:
        return min(limit or len(self.d_a), len(self.d_a))

    def slice(self, context: Context, size: int | None, rng: np.random.Generator) -> Indices:
        """Up to `size` images of D_A, the same number from each class where it has them."""
        return self.d_a[even_subset(context.images.labels[self.d_a], size, rng)] if size else self.d_a


def split(images: Images, count: int, seed: int) -> list[Fold]:
    images = in_families(images)
    lots = (np.random.default_rng([seed, index]).random(len(images)) for index in range(count))
    folds = [Fold(index, *hold_out(images, D_A_SHARE, drawn)) for index, drawn in enumerate(lots)]
    if not len(folds[0].d_a):
        raise InputError("No class has two different training images, so none can be held out. Add images.")
    return folds


def fold_recipe(settings: SearchSettings, images: int) -> Recipe:
    """Our fold models see about the same number of images whatever the size of the data set."""
    return PAPER if settings.paper else QUICK.lasting(int(np.clip(48_000 / ((1 - D_A_SHARE) * images), 20, 60)))


def fold_trainer(context: Context, fold: Fold) -> Trainer:
    return Trainer(
        context.plan.architecture,
        context.images[fold.d_m],
        resolve("none"),
        context.plan.recipe,
        seed=seed_of(context.settings.seed, fold.index),
        device=context.device,
    )


def train_fold(context: Context, fold: Fold, advance: Advance) -> bytes:
    return save_weights(fold_trainer(context, fold).fit(advance))
