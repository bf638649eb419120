"""Steps 1 and 2 of the search: splits into D_M and D_A, and a model of each D_M that has seen no augmentation."""

from dataclasses import dataclass

import numpy as np
import safetensors.torch
import torch

from faa.augment.baselines import Augmentation, resolve
from faa.data.families import in_families
from faa.data.images import Images, Indices
from faa.data.splits import even_subset, hold_out
from faa.errors import InputError
from faa.evaluation.metrics import confusion_matrix
from faa.models.classifier import Classifier, save_tensors
from faa.models.head import heads_of
from faa.parallel.units import Report
from faa.search.frozen_model import FrozenModel
from faa.search.settings import D_A_SHARE, AlgorithmSettings
from faa.seeds import seed_of
from faa.training.loop import Trainer, fit_reporting
from faa.training.plan import Plan
from faa.training.recipes import Recipe
from faa.training.starting_point import fit_head

_CONFUSION = "confusion"  # is stored beside the weights
_JUDGED_ON = 2000  # images of D_A


@dataclass(frozen=True)
class SearchContext:
    """What every unit of one search shares."""

    images: Images
    plan: Plan
    settings: AlgorithmSettings
    device: torch.device
    target: Images | None = None  # their labels mean nothing
    enlarged: bool = False  # the fold models couldn't tell the classes apart at a smaller size

    @property
    def fits_heads_only(self) -> bool:
        return self.plan.architecture.pretrained


@dataclass(frozen=True)
class Fold:
    index: int
    d_m: Indices  # trains the model
    d_a: Indices  # scores augmentations
    weights: bytes = b""
    adapted_weights: bytes = b""  # after a short further training with augmentation

    def confusion(self) -> Indices:
        """Of its model on D_A."""
        return safetensors.torch.load(self.weights)[_CONFUSION].numpy()

    def model(self, context: SearchContext, adapted: bool = False) -> Classifier:
        with torch.random.fork_rng([]):
            model = context.plan.architecture.build(to_train=context.fits_heads_only)
        learned = safetensors.torch.load((adapted and self.adapted_weights) or self.weights)
        learned.pop(_CONFUSION, None)
        model.load_state_dict(learned, strict=not context.fits_heads_only)
        return model.to(context.device).eval()

    def frozen(self, context: SearchContext, model: Classifier, rows: Indices) -> FrozenModel:
        architecture = context.plan.architecture
        is_biased = context.settings.method.balances_classes
        counts = np.bincount(context.images.labels[self.d_m], minlength=architecture.classes) if is_biased else None
        bfloat16 = architecture.uses_bfloat16(context.device)
        return FrozenModel(model, context.images[rows], counts, bfloat16, context.settings.method.quantises)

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


def fold_trainer(
    context: SearchContext, fold: Fold, augmentation: Augmentation | None = None, recipe: Recipe | None = None
) -> Trainer:
    return Trainer(
        context.plan.architecture,
        context.images[fold.d_m],
        augmentation or resolve("none"),
        recipe or context.plan.recipe,
        seed=seed_of(context.settings.seed, fold.index),
        device=context.device,
    )


def images_to_fit(context: SearchContext, fold: Fold) -> int:
    """What `fit_fold` reports in all."""
    return len(fold.d_m) if context.fits_heads_only else context.plan.recipe.images_seen(len(fold.d_m))


def fit_fold(context: SearchContext, fold: Fold, report: Report) -> Classifier:
    if not context.fits_heads_only:
        return fit_reporting(fold_trainer(context, fold), report)
    architecture = context.plan.architecture
    images = context.images[fold.d_m]
    with torch.random.fork_rng([]):
        model = architecture.build(to_train=True).to(context.device)
    log_prior = torch.tensor(images.counts(model.classes)).clamp(min=1).log()
    fit_head(model, images, log_prior, architecture.uses_bfloat16(context.device))
    report(len(images))
    return model


def confusion_on(context: SearchContext, fold: Fold, model: Classifier) -> Indices:
    frozen = fold.frozen(context, model, fold.slice(context, _JUDGED_ON, np.random.default_rng(0)))
    return confusion_matrix(frozen.labels.cpu().numpy(), frozen.clean.argmax(1).cpu().numpy(), model.classes)


def train_fold(context: SearchContext, fold: Fold, report: Report) -> bytes:
    model = fit_fold(context, fold, report)
    learned = model.state_dict()
    if context.fits_heads_only:
        heads = tuple(f"network.{name}." for name in heads_of(model.network, model.classes))
        learned = {name: value for name, value in learned.items() if name.startswith(heads)}
    return save_tensors(learned | {_CONFUSION: torch.from_numpy(confusion_on(context, fold, model))})
