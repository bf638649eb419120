"""A trial's time against the textbook's, and how well its cheaper score ranks candidates."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import textbook
import torch
from scipy.stats import rankdata
from stopwatch import Ratio, Row, race

from faa.data.loading import load_data
from faa.data.settings import DataSettings
from faa.parallel.units import unwatched
from faa.progress import Progress, ignore
from faa.search.adaptation import adapt_fold
from faa.search.chain import Chain, Trial, run_chain
from faa.search.folds import Fold, SearchContext, split, train_fold
from faa.search.frozen_model import FrozenModel
from faa.search.objective import budgeted
from faa.search.probes import FILL, screen_fold
from faa.search.screen import Screen
from faa.search.settings import AlgorithmSettings
from faa.search.sight import Sight
from faa.search.space import SubPolicySpace
from faa.seeds import generator
from faa.training.plan import Plan

FOLDS = 3
TIMED = 5  # of a chain's candidates, for the slower rival


def chain_of(context: SearchContext, fold: Fold, space: SubPolicySpace) -> list[Trial]:
    return run_chain(context, Chain(fold, 0, space), unwatched)


def full_scores(frozen: FrozenModel, trials: list[Trial]) -> list[float]:
    stream = generator(1)
    views = (
        [frozen.view_of(frozen.augmented(trial.candidate[0], FILL, stream)) for _ in range(textbook.DRAWS)]
        for trial in trials
    )
    return [float(budgeted(frozen, torch.stack(draws))) for draws in views]


def rank_of_our_best(context: SearchContext, fold: Fold, trials: list[Trial]) -> float:
    """Where the best tenth stands by the full score, which takes all of D_A, five draws and float32. 0 is the top."""
    counts = context.images[fold.d_m].counts(context.plan.architecture.classes)
    frozen = FrozenModel(fold.model(context), context.images[fold.d_a], counts)
    ranks = rankdata(full_scores(frozen, trials)) / len(trials)
    return float(ranks[np.argsort([trial.score for trial in trials])[: len(trials) // 10]].mean())


def rows() -> Iterator[Row]:
    data = load_data("cifar10", DataSettings(subset=4000), Progress())
    settings = AlgorithmSettings()
    plan = Plan.of(settings, data)
    context = SearchContext(data.train.loaded(), plan, settings, torch.device("cpu"))
    folds = [
        replace(fold, weights=train_fold(context, fold, unwatched))
        for fold in split(context.images, FOLDS, settings.seed)
    ]
    adapted = replace(folds[0], adapted_weights=adapt_fold(context, folds[0], unwatched))
    screen = Screen.of(screen_fold(context, adapted, ignore), Sight.of(folds), data.classes, context)
    space = SubPolicySpace.of_screen(screen, sub_policies=1)
    chains = [chain_of(context, fold, space) for fold in folds]

    frozen = folds[0].frozen(context, folds[0].model(context), folds[0].d_a)
    d_a = context.images[folds[0].d_a]
    with_pillow = [trial for trial in chains[0] if all(step.op in textbook.KERNELS for step in trial.candidate[0])]
    sample = with_pillow[:TIMED]
    seconds = race(
        {
            "ours": partial(chain_of, context, folds[0], space),
            "textbook": lambda: [textbook.trial(frozen.model, d_a, trial.candidate[0]) for trial in sample],
        },
        rounds=3,
    )
    ours = seconds["ours"] / settings.trials
    theirs = seconds["textbook"] / len(sample)
    ratio = Ratio.of(theirs, ours)
    yield Row(
        "One trial, with TPE, against the textbook's",
        "",
        f"{ratio:.0f}: {1000 * np.median(ours):.0f} ms against {np.median(theirs):.2f} s",
    )
    ranks = [rank_of_our_best(context, fold, trials) for fold, trials in zip(folds, chains, strict=True)]
    yield Row(
        "Mean rank of our top tenth of 200, by the full score",
        "",
        f"Top {np.mean(ranks):.0%} ({min(ranks):.0%} to {max(ranks):.0%} over {FOLDS} chains)",
    )
