"""Fitting a search into `--time-budget`: folds are sized beforehand, and chains then run until their time is up."""

import math
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from faa.budget import FILE, Budget
from faa.parallel.units import Pool
from faa.progress import Advance, ignore
from faa.search import probes
from faa.search.folds import Fold, SearchContext, fold_trainer, split
from faa.search.objective import OBJECTIVES
from faa.search.tpe import RANDOM_TRIALS
from faa.storage import read_stored, write_json
from faa.training.timing import StepTimes, measure_step_times

_FOR_FOLDS = 0.6  # of the time; the screen is part of it
_SMALLEST_SLICE = 32
_USEFUL_TRIALS = RANDOM_TRIALS + 10


@dataclass(frozen=True)
class Sizes:
    folds: int
    epochs: int
    slice: int


def sized(context: SearchContext, pool: Pool, budget: Budget, folder: Path) -> SearchContext:
    """A search that is continued keeps the sizes that it has recorded."""
    file = folder / FILE
    if not file.exists():
        write_json(file, asdict(_choose(context, pool, budget)))
    sizes = read_stored(file, Sizes, "Start again with another --run.")
    settings = context.settings.model_copy(update={"folds": sizes.folds, "slice": sizes.slice})
    return replace(
        context, settings=settings, plan=replace(context.plan, recipe=context.plan.recipe.lasting(sizes.epochs))
    )


def _measure(context: SearchContext, job: tuple[Fold, float], advance: Advance) -> StepTimes:
    fold, seconds = job
    if not context.fits_heads_only:
        return measure_step_times(fold_trainer(context, fold), seconds)
    model = context.plan.architecture.build().to(context.device).eval()
    rows = fold.d_m[:_SMALLEST_SLICE]
    frozen = fold.frozen(context, model, rows)
    began = time.perf_counter()
    frozen.log_probabilities(frozen.pixels)
    return StepTimes(0, (time.perf_counter() - began) / len(rows))


def _choose(context: SearchContext, pool: Pool, budget: Budget) -> Sizes:
    """Rather fewer folds than weaker ones, and rather a smaller slice than fewer epochs."""
    settings = context.settings
    recipe = context.plan.recipe
    (fold,) = split(context.images, 1, context.settings.seed)
    workers = min(pool.workers, settings.folds)
    times = dict[int, StepTimes]()
    # On all workers at once, since they slow each other down.
    jobs = dict.fromkeys(range(workers), (fold, min(budget.seconds / 30, 10)))
    pool.run(_measure, context, jobs, times.__setitem__, ignore)
    step, inference = np.mean(list(times.values()), 0)
    left = max(budget.left(), 0)

    if context.fits_heads_only:
        epoch = inference * len(context.images) / recipe.epochs
        probe = inference
    else:  # with the adapted model's share
        epoch = 1.5 * step * recipe.steps_per_epoch(len(fold.d_m))
        probe = 2 * inference
    screen = probe * probes.probed_images(context, fold)
    waves = _FOR_FOLDS * left / (recipe.epochs * epoch + screen)
    folds = min(settings.folds, workers * max(int(waves), 1))
    shrink = min(waves, 1) ** 2
    chains_in_a_row = math.ceil(folds * settings.rounds / pool.workers)
    passes = chains_in_a_row * _USEFUL_TRIALS * OBJECTIVES[settings.objective].sub_policies
    whole = fold.size(settings.slice)
    affordable = (1 - _FOR_FOLDS) * left / passes / inference
    wanted = int(min(shrink * whole, affordable))
    size = min(max(wanted, _SMALLEST_SLICE), whole)
    screen = probe * probes.probed_images(replace(context, settings=settings.model_copy(update={"slice": size})), fold)
    return Sizes(folds, int(np.clip((_FOR_FOLDS * left - screen) / epoch, 1, recipe.epochs)), size)


def chain_deadlines(count: int, workers: int, budget: Budget | None, share: float = 1) -> list[float]:
    """Chains start in order, `workers` at a time, and each such wave gets the same share of the time."""
    if budget is None:
        return [math.inf] * count
    waves = math.ceil(count / workers)
    left = share * (budget.left() - 3)  # to merge, draw the page and leave
    return [time.time() + left * (index // workers + 1) / waves for index in range(count)]
