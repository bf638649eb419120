"""Fold models that have briefly adapted to augmentation.

A model that has seen none also fails on what is merely new to it. What still fails after this destroys the label.
"""

from dataclasses import replace

import numpy as np

from faa.augment.baselines import Augmentation, resolve
from faa.augment.operations import OPERATIONS
from faa.augment.policy import Policy, Step
from faa.augment.wide import WIDE, widened
from faa.models.classifier import save_weights
from faa.parallel.units import Report
from faa.search.folds import Fold, SearchContext, fold_trainer
from faa.search.probes import FILL, screened_operations
from faa.training.loop import fit_reporting
from faa.training.recipes import Recipe

_ROWS = 200


def adaptation_recipe(context: SearchContext) -> Recipe:
    """The wide range of a new site takes longer to get used to."""
    recipe = context.plan.recipe
    epochs = recipe.epochs if context.target else max(recipe.epochs // 2, 1)
    return replace(recipe, epochs=epochs, learning_rate=recipe.learning_rate / 2)


def adapt_fold(context: SearchContext, fold: Fold, report: Report) -> bytes:
    trainer = fold_trainer(context, fold, _augmentation(context, fold), adaptation_recipe(context))
    trainer.model.load_state_dict(fold.model(context).state_dict())
    return save_weights(fit_reporting(trainer, report))


def _augmentation(context: SearchContext, fold: Fold) -> Augmentation:
    """The crop, and random steps of the kind that the screen will try."""
    rng = np.random.default_rng([context.settings.seed, fold.index])
    operations = screened_operations(context)

    def step(op: str) -> Step:
        return Step(op=op, p=0.5, magnitude=rng.random() if OPERATIONS[op].limit else 0)

    if context.target:
        rows = widened([()] * _ROWS, {op: WIDE[op] for op in operations}, rng)
    else:
        rows = tuple(tuple(map(step, rng.permutation(operations)[:2].tolist())) for _ in range(_ROWS))
    return resolve(Policy(fill=FILL, sub_policies=rows))
