"""Measuring how fast a network runs here, and fitting its training into a time."""

import time
from dataclasses import replace
from typing import NamedTuple

from faa.training.loop import Trainer
from faa.training.metrics import predict
from faa.training.recipes import Recipe

_FEWEST_EPOCHS = 10  # so that the length can be corrected in small steps


class Pace(NamedTuple):
    step: float  # seconds for one training step
    look: float  # seconds to classify one image


def measure_pace(trainer: Trainer, seconds: float) -> Pace:
    """Run `trainer`, which is of no use afterwards, for about `seconds`."""
    steps, took = 1, 0.0
    while took < seconds / 3 or len(trainer.history) < 2:  # the first steps are slow, and aren't counted
        trainer.recipe = replace(trainer.recipe, epochs=10**6, most_steps=steps)
        done, began = 0, time.perf_counter()
        while done < steps:
            trainer.run_epoch()
            done += trainer.recipe.steps_per_epoch(len(trainer.images))
        steps, took = 2 * steps, time.perf_counter() - began
    sample, began = trainer.images[: min(32 * done, 512)], time.perf_counter()
    predict(trainer.model, sample, beta=0)
    return Pace(took / done, (time.perf_counter() - began) / len(sample))


def fitted(recipe: Recipe, images: int, steps: int) -> Recipe:
    """`recipe` with about `steps` steps in all. If they make few epochs, each epoch sees only a share of the images."""
    epochs = round(steps / recipe.steps_per_epoch(images))
    if epochs >= _FEWEST_EPOCHS:
        return replace(recipe, epochs=epochs)
    epochs = min(_FEWEST_EPOCHS, steps)
    return replace(recipe, epochs=epochs, most_steps=round(steps / epochs))


def corrected(recipe: Recipe, done: int, epoch_seconds: float, left: float, slack: float) -> Recipe:
    """Lengthen or shorten a training of which `done` epochs are over, if it would miss its end by more than `slack`."""
    if done >= recipe.epochs or abs((recipe.epochs - done) * epoch_seconds - left) <= slack:
        return recipe
    return replace(recipe, epochs=done + max(round(left / epoch_seconds), 1))  # the last epoch has the lowest rate
