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
from faa.parallel.units import Report
from faa.search.frozen_model import FrozenModel
from faa.search.settings import D_A_SHARE, AlgorithmSettings
from faa.seeds import seed_of
from faa.training.loop import Trainer, fit_reporting
from faa.training.plan import Plan


@dataclass(frozen=True)
class SearchContext:
    """What every unit of one search shares."""

    images: Images
    plan: Plan
    settings: AlgorithmSettings
    device: torch.device


@dataclass(frozen=True)
class Fold:
    index: int
    d_m: Indices  # trains the model
    d_a: Indices  # scores augmentations
    weights: bytes = b""

    def trained(self, weights: bytes) -> Self:
        return replace(self, weights=weights)

    def frozen_model(self, context: SearchContext, rows: Indices) -> FrozenModel:
        with torch.random.fork_rng([]):
            model = context.plan.architecture.build()
        model.load_state_dict(safetensors.torch.load(self.weights))
        counts = np.bincount(context.images.labels[self.d_m], minlength=context.plan.architecture.classes)
        bfloat16 = context.plan.architecture.uses_bfloat16(context.device)
        balanced = context.settings.method.balances_classes
        return FrozenModel(
            model.to(context.device).eval(), context.images[rows], counts if balanced else None, bfloat16
        )

    def size(self, limit: int | None) -> int:
        return min(limit or len(self.d_a), len(self.d_a))

    def slice(self, context: SearchContext, size: int | None, rng: np.random.Generator) -> Indices:
        """Up to `size` images of D_A, the same number from each class where it has them."""
        return self.d_a[even_subset(context.images.labels[self.d_a], size, rng)] if size else self.d_a


def split(images: Images, count: int, seed: int) -> list[Fold]:
    images = in_families(images)
    lots = (np.random.default_rng([seed, index]).random(len(images)) for index in range(count))
    folds = [Fold(index, *hold_out(images, D_A_SHARE, drawn)) for index, drawn in enumerate(lots)]
    if not len(folds[0].d_a):
        raise InputError("No class has two different training images, so none can be held out. Add images.")
    return folds


def fold_trainer(context: SearchContext, fold: Fold) -> Trainer:
    return Trainer(
        context.plan.architecture,
        context.images[fold.d_m],
        resolve("none"),
        context.plan.recipe,
        seed=seed_of(context.settings.seed, fold.index),
        device=context.device,
    )


def train_fold(context: SearchContext, fold: Fold, report: Report) -> bytes:
    return save_weights(fit_reporting(fold_trainer(context, fold), report))
