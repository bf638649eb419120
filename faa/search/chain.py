"""Step 3 of the search: one chain of TPE trials, in sequence, against a model and images that stay loaded."""

import math
import time
from bisect import insort
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from faa.errors import RunError
from faa.parallel.units import Report
from faa.search import matching
from faa.search.folds import Fold, SearchContext
from faa.search.frozen_model import FrozenModel
from faa.search.matching import Matching, MatchingSpace
from faa.search.objective import OBJECTIVES
from faa.search.probes import FILL
from faa.search.space import Candidate, Space, SubPolicySpace
from faa.search.tpe import Tpe
from faa.seeds import generator

# Successive halving (Jamieson and Talwalkar, 2016): a candidate meets more images only while it is among the best.
_HEATS = (24, 80)  # images
_GOING_ON = 1 / 4  # the share of all trials so far that counts as the best; its square after the second heat


class Trial(NamedTuple):
    score: float  # lower is better
    candidate: Candidate


class Chain(NamedTuple):
    fold: Fold
    round: int
    space: SubPolicySpace | MatchingSpace
    known: Sequence[Trial] = ()  # what an earlier attempt has finished
    until: float = math.inf  # by `time.time`


Judge = Callable[[Candidate, torch.Generator], float]  # from a candidate and its draws to its score


def minimise(
    score: Callable[[int, Candidate], float],
    space: Space,
    count: int,
    rng: np.random.Generator,
    enough: Callable[[int], bool] = lambda done: False,
) -> list[Trial]:
    """Return `count` trials, or as many as are `enough`, in the order in which TPE proposed them."""
    tpe = Tpe(space.dimensions(), rng)
    trials = list[Trial]()
    while len(trials) < count and not enough(len(trials)):
        candidate = space.candidate(point := tpe.propose())
        trials.append(Trial(score(len(trials), candidate), candidate))
        tpe.tell(point, trials[-1].score)
    return trials


def trial_images(context: SearchContext, fold: Fold) -> int:
    size = fold.size(context.settings.slice)
    return min(size, matching.IMAGES) if context.target else size


def _judges(context: SearchContext, chain: Chain, rng: np.random.Generator) -> list[Judge]:
    """On ever more images. The last one's are the whole slice."""
    fold = chain.fold
    space = chain.space
    model = fold.model(context, adapted=context.target is not None)
    size = trial_images(context, fold)
    rows = fold.slice(context, size if context.target else context.settings.slice, rng)
    frozen = fold.frozen(context, model, rows)
    if isinstance(space, MatchingSpace):
        assert context.target
        match = Matching(frozen, context.target.uint8_tensors(context.device)[0], space.aspect)
        return [lambda candidate, draws: match.score(candidate[0], frozen.augmented(candidate[0], FILL, draws))]

    def score(frozen: FrozenModel, candidate: Candidate, draws: torch.Generator) -> float:
        views = [frozen.view_of(frozen.augmented(steps, space.fill, draws)) for steps in candidate]
        return float(OBJECTIVES[context.settings.objective].score(frozen, torch.stack(views)))

    sizes = [few for few in _HEATS if context.settings.method.drops_early and 2 * few <= size]
    heats = [fold.frozen(context, model, fold.slice(context, few, rng)) for few in sizes]
    return [partial(score, each) for each in (*heats, frozen)]


def run_chain(context: SearchContext, chain: Chain, report: Report) -> list[Trial]:
    """Seeded from its own fold and round, so that the result doesn't depend on which worker runs it, or when.

    Given the same scores TPE proposes the same candidates, so continuing a chain is replaying its known scores.
    """
    settings = context.settings
    keys = (settings.seed, chain.fold.index, chain.round + 1)
    rng = np.random.default_rng(keys)
    judges = _judges(context, chain, rng)
    scores = list[float]()  # so far, in rising order

    def measure(number: int, candidate: Candidate) -> float:
        for heat, judge in enumerate(judges, 1):
            value = judge(candidate, generator(*keys) if settings.method.shares_draws else generator(*keys, number))
            if scores and value > scores[int(len(scores) * _GOING_ON**heat)]:
                break
        if not math.isfinite(value):
            raise RunError(
                f"A fold model gave a score of {value}, so no policy can be built on it. Try another --seed."
            )
        return value

    def score(number: int, candidate: Candidate) -> float:
        replayed = number < len(chain.known) and chain.known[number].candidate == candidate
        value = chain.known[number].score if replayed else measure(number, candidate)
        insort(scores, value)
        passes = len(candidate) * trial_images(context, chain.fold)
        report(passes, (number, Trial(value, candidate)), trials=number + 1, score=value, best_score=scores[0])
        return value

    def out_of_time(done: int) -> bool:
        return done >= max(settings.top, len(chain.known)) and time.time() > chain.until

    return minimise(score, chain.space, settings.most_trials, rng, out_of_time)
