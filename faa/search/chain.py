"""Step 3 of the search: one chain of TPE trials, in sequence, against a model and images that stay loaded."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import hyperopt
import numpy as np
import torch

from faa.errors import RunError
from faa.progress import Advance
from faa.search.folds import Context, Fold
from faa.search.objective import OBJECTIVES
from faa.search.space import Candidate, Space
from faa.training.batches import generator


class Chain(NamedTuple):
    fold: Fold
    round: int
    space: Space


class Trial(NamedTuple):
    score: float  # lower is better
    candidate: Candidate


def minimise(
    score: Callable[[Candidate], float], space: Space, sub_policies: int, count: int, rng: np.random.Generator
) -> list[Trial]:
    """Return all `count` trials, in the order in which TPE proposed them."""
    trials = []

    def objective(point: Any) -> float:
        candidate = space.candidate(point)
        trials.append(Trial(score(candidate), candidate))
        if not math.isfinite(trials[-1].score):  # HyperOpt would drop the trial without a word
            raise RunError(f"A fold model gave a score of {trials[-1].score}, so no policy can be built on it.")
        return trials[-1].score

    dimensions = space.dimensions(sub_policies)
    hyperopt.fmin(objective, dimensions, hyperopt.tpe.suggest, count, rstate=rng, verbose=False, show_progressbar=False)
    return trials


def run_chain(context: Context, chain: Chain, advance: Advance) -> list[Trial]:
    """Seeded from its own fold and round, so that the result doesn't depend on which worker runs it, or when."""
    settings, fold, space = context.settings, chain.fold, chain.space
    keys = (settings.seed, fold.index, chain.round + 1)
    rng, stream = np.random.default_rng(keys), generator(*keys)
    judge = fold.judge(context, fold.slice(context, settings.slice, rng))
    objective = OBJECTIVES[settings.objective]

    def score(candidate: Candidate) -> float:
        # When all candidates meet the same coins and signs, their scores differ by merit and not by luck.
        draws = stream if settings.paper else generator(*keys)
        views = torch.stack([judge.view(steps, space.fill, draws) for steps in candidate])
        advance(len(candidate) * len(judge.labels))
        return float(objective.score(judge, views))

    return minimise(score, space, objective.sub_policies, settings.trials, rng)
