"""K splits of the training images into D_M and D_A, and a model of each D_M that has seen no augmentation."""

from dataclasses import dataclass, replace

import numpy as np
import safetensors.torch
import torch

from faa.augment.baselines import resolve
from faa.data.duplicates.clusters import in_clusters
from faa.data.images import Images, Indices
from faa.data.split.sampling import even_subset, hold_out
from faa.errors import InputError
from faa.models.classifier import Classifier, save_weights
from faa.models.trained import Trained
from faa.parallel.units import Report
from faa.search.context import SearchContext
from faa.search.features import DENSE_GRID, GRID, Features
from faa.search.map import Search, Stage
from faa.search.settings import D_A_SHARE
from faa.seeds import seed_of
from faa.training.loop import Trainer, fit_reporting

_PASSES_PER_TRAINING_IMAGE = 3  # a backward pass costs about two forward ones


@dataclass(frozen=True)
class Fold:
    index: int
    d_m: Indices  # trains the model
    d_a: Indices  # is held out
    weights: bytes = b""  # none for a pretrained network

    def model(self, context: SearchContext) -> Classifier:
        with torch.random.fork_rng([]):
            model = context.plan.architecture.build(to_train=context.is_pretrained)
        if self.weights:
            model.load_state_dict(safetensors.torch.load(self.weights))
        return model.to(context.device).eval()

    def features(self, context: SearchContext) -> Features:
        architecture = context.plan.architecture
        given = architecture.model
        model = given.to(context.device) if isinstance(given, Trained) else self.model(context)
        example, _ = context.images[:2].tensors(context.device)
        features = Features(model, example, DENSE_GRID if context.is_dense else GRID, context.depth)
        if isinstance(given, Trained):
            given.check_preprocess(example, context.is_dense)
        if context.is_dense and features.side == 1:
            raise InputError("Masks and boxes need spatial features. Pass a layer that gives a feature map.")
        return features

    def slice_size(self, context: SearchContext) -> int:
        """About as many images as a trial augments."""
        return min(context.slice or len(self.d_a), len(self.d_m))


def evenly(context: SearchContext, rows: Indices, size: int | None, rng: np.random.Generator) -> Indices:
    """Return up to `size` of `rows`, the same number from each class as far as it has them."""
    return rows[even_subset(context.images.labels[rows], size, rng)] if size else rows


def split(images: Images, count: int, seed: int) -> list[Fold]:
    """Draw stratified splits that keep each group, and each set of near-duplicates, on one side."""
    images = in_clusters(images)
    priorities = (np.random.default_rng([seed, index]).random(len(images)) for index in range(count))
    folds = [Fold(index, *hold_out(images, D_A_SHARE, drawn)) for index, drawn in enumerate(priorities)]
    if not len(folds[0].d_a):
        raise InputError(
            "Beside the test images, no class has two different images or groups, so a search can hold none out. "
            "Add images or groups."
        )
    return folds


def train_folds(search: Search) -> list[Fold]:
    context = search.context
    settings = context.settings
    folds = split(context.images, settings.folds, settings.seed)
    if context.is_pretrained:
        return folds
    trials = 0 if search.budget else settings.rounds * settings.trials * settings.sub_policies
    later = trials * sum(fold.slice_size(context) for fold in folds) / _PASSES_PER_TRAINING_IMAGE
    weights = search.map(_TRAINING, {f"{fold.index}.safetensors": fold for fold in folds}, later)
    return [replace(fold, weights=learned) for fold, learned in zip(folds, weights, strict=True)]


def fold_trainer(context: SearchContext, fold: Fold) -> Trainer:
    plan = context.plan
    seed = seed_of(context.settings.seed, fold.index)
    images = context.images[fold.d_m]
    return Trainer(plan.architecture, images, resolve("none"), plan.recipe, seed=seed, device=context.device)


def train_fold(context: SearchContext, fold: Fold, report: Report) -> bytes:
    return save_weights(fit_reporting(fold_trainer(context, fold), report))


def _images_seen(context: SearchContext, fold: Fold) -> int:
    return context.plan.recipe.images_seen(len(fold.d_m))


def _checked(weights: bytes) -> bytes:
    safetensors.torch.load(weights)
    return weights


_TRAINING = Stage("Training fold models", "folds", train_fold, _images_seen, _checked)
