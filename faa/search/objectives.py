"""What a candidate's score means. Lower is better."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from faa.search.context import SearchContext
from faa.search.folds import Fold, evenly
from faa.search.frozen import Frozen, augmented
from faa.search.refit import Refit
from faa.search.settings import ObjectiveName
from faa.search.space import LOWEST_P, Candidate
from faa.training.linear_head import fit_head

Score = Callable[[Candidate, torch.Generator], float]  # the generator draws the augmentation


class Selection(NamedTuple):
    """How a study's top candidates are picked."""

    worst_kept: float = math.inf  # a candidate with a higher score is never merged, however few others there are
    varied: bool = False  # whether they should differ in their operations


class Objective(NamedTuple):
    name: str
    on_fold: Callable[[SearchContext, Fold, np.random.Generator], Score]
    selection: Selection = Selection()


def refit_gain(context: SearchContext, fold: Fold, rng: np.random.Generator) -> Score:
    """Augment as often as the images tolerate.

    Within the tolerance a higher gain earns nothing: the highest belong to a few mild operations, and training needs
    variety.
    """
    refit = Refit.on_fold(context, fold, rng)

    def score(candidate: Candidate, draws: torch.Generator) -> float:
        (steps,) = candidate
        gain = refit.gain_of(steps, draws)
        excess = np.maximum(-gain - refit.tolerance, 0) / max(refit.tolerance, 1e-3)
        probabilities = {step.op: step.p for step in steps}  # a repeat earns nothing, since it may undo itself
        return float(excess) - sum(probabilities.values()) / len(steps)

    return score


def mean_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The paper's objective: cross-entropy on all augmented copies of D_A. `logits` are (copies, n, classes)."""
    return F.cross_entropy(logits.flatten(0, 1), labels.repeat(len(logits)))


def any_of_five(logits: Tensor, labels: Tensor) -> Tensor:
    """The objective of the authors' code: the share of images that no augmented copy gets right."""
    return (logits.argmax(2) != labels).all(0).float().mean()


def _classifier_on_d_a(context: SearchContext, fold: Fold, rng: np.random.Generator) -> Frozen:
    model = fold.model(context)
    if context.is_pretrained:
        architecture = context.plan.architecture
        images = context.images[fold.d_m]
        fit_head(model, architecture, images, torch.tensor(images.counts(architecture.classes)).clamp(min=1).log())
    return Frozen(model, context, evenly(context, fold.d_a, context.slice, rng))


def _on_augmented_d_a(
    loss: Callable[[Tensor, Tensor], Tensor], context: SearchContext, fold: Fold, rng: np.random.Generator
) -> Score:
    frozen = _classifier_on_d_a(context, fold, rng)

    def score(candidate: Candidate, draws: torch.Generator) -> float:
        copies = (augmented(frozen.pixels, steps, context.fill, draws) for steps in candidate)
        return float(loss(torch.stack([frozen.after(copy) for copy in copies]), frozen.labels))

    return score


OBJECTIVES: dict[ObjectiveName, Objective] = {
    "refit-gain": Objective("refit-gain", refit_gain, Selection(worst_kept=-LOWEST_P, varied=True)),
    "mean-loss": Objective("mean-loss", partial(_on_augmented_d_a, mean_loss)),
    "any-of-five": Objective("any-of-five", partial(_on_augmented_d_a, any_of_five)),
}
