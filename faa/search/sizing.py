"""Fitting a search into `--time-budget`: folds are sized beforehand, and studies then run until their time is up."""

import math
import time
from dataclasses import asdict, dataclass, replace

import numpy as np

from faa.budget import FILE, Budget
from faa.parallel.units import Report
from faa.progress import ignore
from faa.search.context import SearchContext
from faa.search.folds import Fold, fold_trainer, split
from faa.search.frozen import Frozen
from faa.search.map import Search
from faa.search.probes import probed_images
from faa.search.tpe import RANDOM_TRIALS
from faa.storage import read_stored, write_json
from faa.training.timing import StepTimes, measure_step_times

_FOR_FOLDS = 0.6  # of the time, to train and probe them
_SLACK = 0.2  # of the budget, by which an estimate may exceed it without a warning
_SMALLEST_SLICE = 32
_USEFUL_TRIALS = RANDOM_TRIALS + 10


@dataclass(frozen=True)
class Sizes:
    folds: int
    rounds: int
    epochs: int
    slice: int


def sized(search: Search, budget: Budget, objectives: int) -> Search:
    """Fit the search into the budget, with K × T studies for each objective. A resumed one keeps its sizes."""
    file = search.folder / FILE
    if not file.exists():
        write_json(file, asdict(_choose(search, budget, objectives)))
    sizes = read_stored(file, Sizes, "Start again with another --run.")
    context = search.context
    settings = context.settings.model_copy(update={"folds": sizes.folds, "rounds": sizes.rounds, "slice": sizes.slice})
    plan = replace(context.plan, recipe=context.plan.recipe.lasting(sizes.epochs))
    return replace(search, context=replace(context, settings=settings, plan=plan))


def _measure(context: SearchContext, job: tuple[Fold, float], report: Report) -> StepTimes:
    fold, seconds = job
    if not context.is_pretrained:
        return measure_step_times(fold_trainer(context, fold), seconds)
    frozen = Frozen(fold.features(context), context, fold.d_m[:_SMALLEST_SLICE])
    began = time.perf_counter()
    frozen.after(255 - frozen.pixels)
    return StepTimes(0, (time.perf_counter() - began) / len(frozen.pixels))


def _choose(search: Search, budget: Budget, objectives: int) -> Sizes:
    """Give up folds first, then the size of the slice, and epochs and rounds last."""
    context = search.context
    settings = context.settings
    recipe = context.plan.recipe
    (fold,) = split(context.images, 1, settings.seed)
    workers = min(search.pool.workers, settings.folds)
    times = dict[int, StepTimes]()
    # On all workers at once, since they slow each other down.
    jobs = dict.fromkeys(range(workers), (fold, min(budget.seconds / 30, 10)))
    search.pool.run(_measure, context, jobs, times.__setitem__, ignore)
    step, inference = np.mean(list(times.values()), 0)
    left = max(budget.left(), 0)

    epoch = step * recipe.steps_per_epoch(len(fold.d_m))
    whole_slice = fold.slice_size(context)
    held_out = inference * min(len(fold.d_a), context.held_out)
    probes = inference * probed_images(context, fold) if settings.method.measures_symmetries else 0
    waves = _FOR_FOLDS * left / objectives / (recipe.epochs * epoch + held_out + probes)
    folds = min(settings.folds, workers * max(int(waves), 1))

    studies_in_a_row = objectives * math.ceil(folds * settings.rounds / search.pool.workers)
    affordable = (1 - _FOR_FOLDS) * left / (studies_in_a_row * _USEFUL_TRIALS * settings.sub_policies * inference)
    size = int(min(max(min(min(waves, 1) ** 2 * whole_slice, affordable), _SMALLEST_SLICE), whole_slice))

    measuring = held_out + probes * size / whole_slice
    for_training = _FOR_FOLDS * left - measuring
    epochs = int(np.clip(for_training / epoch, 1, recipe.epochs)) if epoch else recipe.epochs

    folds_in_a_row = math.ceil(folds / workers)
    for_folds = folds_in_a_row * (epochs * epoch + measuring)
    shortest_study = held_out + settings.top * settings.sub_policies * size * inference
    for_a_round = objectives * folds_in_a_row * shortest_study
    rounds = int(np.clip((left - for_folds) / for_a_round, 1, settings.rounds))
    if (excess := for_folds + for_a_round - left) > _SLACK * budget.seconds:
        search.progress.warn(
            f"The smallest search takes about {budget.seconds + excess:.0f} s here, which is more than --time-budget."
        )
    return Sizes(folds, rounds, epochs, size)
