"""Measuring how fast a network runs here, and fitting its training into a time."""

import time
from dataclasses import replace
from typing import NamedTuple

from faa.training.inference import BATCH_SIZE, predict
from faa.training.loop import Trainer
from faa.training.recipes import Recipe

_FEWEST_EPOCHS = 10  # so that the length can be corrected in small steps


class StepTimes(NamedTuple):
    step: float  # seconds for one training step
    inference: float  # seconds to classify one image


def measure_step_times(trainer: Trainer, seconds: float) -> StepTimes:
    """Run `trainer`, which is of no use afterwards, for about `seconds`."""
    steps = 1
    took = 0.0
    while took < seconds / 3 or len(trainer.history) < 2:  # the first steps are slow, and aren't counted
        trainer.recipe = replace(trainer.recipe, epochs=10**6, most_steps=steps)
        done = 0
        began = time.perf_counter()
        while done < steps:
            trainer.run_epoch()
            done += trainer.recipe.steps_per_epoch(len(trainer.images))
        steps = 2 * steps
        took = time.perf_counter() - began
    return StepTimes(took / done, seconds_per_image(trainer, min(32 * done, 512)))


def seconds_per_image(trainer: Trainer, count: int) -> float:
    """Measure the time to classify one image, with test-time augmentation."""
    sample = trainer.images[:count]
    predict(trainer.model.eval(), sample[:BATCH_SIZE], beta=0)  # a first call plans its kernels
    began = time.perf_counter()
    predict(trainer.model, sample, beta=0)
    return (time.perf_counter() - began) / len(sample)


def fitted(recipe: Recipe, images: int, steps: int) -> Recipe:
    """`recipe` with about `steps` steps in all. If they make few epochs, each epoch sees only a share of the images."""
    epochs = round(steps / recipe.steps_per_epoch(images))
    if epochs >= _FEWEST_EPOCHS:
        return replace(recipe, epochs=epochs)
    epochs = min(_FEWEST_EPOCHS, steps)
    return replace(recipe, epochs=epochs, most_steps=round(steps / epochs))


class Deadline(NamedTuple):
    began: float  # by `time.time`
    end: float
    slack: float  # seconds
    most_epochs: int | None

    def corrected(self, recipe: Recipe, done: int) -> Recipe:
        """Lengthen or shorten a training of which `done` epochs are over, if it would end too far off."""
        now = time.time()
        epoch_seconds = (now - self.began) / done
        left = self.end - now
        if done >= recipe.epochs or abs((recipe.epochs - done) * epoch_seconds - left) <= self.slack:
            return recipe
        epochs = done + max(round(left / epoch_seconds), 1)  # the last epoch has the lowest rate
        return recipe.lasting(min(epochs, self.most_epochs or epochs))
