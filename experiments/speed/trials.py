"""A trial's time against the textbook's."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import textbook
import torch
from stopwatch import Ratio, Row, race

from faa.data.loading import load_data
from faa.data.settings import DataSettings
from faa.parallel.units import unwatched
from faa.progress import Progress
from faa.search.algorithm import run_study
from faa.search.context import SearchContext
from faa.search.folds import split, train_fold
from faa.search.objectives import OBJECTIVES
from faa.search.settings import AlgorithmSettings
from faa.search.space import default_space
from faa.search.study import TRIALS, Study
from faa.training.plan import Plan

TIMED = 5  # of a study's candidates, for the slower rival


def rows() -> Iterator[Row]:
    data = load_data("cifar10", DataSettings(subset=4000), Progress())
    settings = AlgorithmSettings()
    context = SearchContext(data.train.loaded(), Plan.from_settings(settings, data), settings, torch.device("cpu"))
    (fold,) = split(context.images, 1, settings.seed)
    fold = replace(fold, weights=train_fold(context, fold, unwatched))
    study = Study(fold, 0, default_space(context.images, settings), OBJECTIVES[settings.objective], math.inf)
    ours = partial(run_study, context, study, unwatched)

    model = fold.model(context)
    d_a = context.images[fold.d_a]
    candidates = (trial.candidate[0] for trial in TRIALS.validate_json(ours()))
    sample = [steps for steps in candidates if all(step.op in textbook.KERNELS for step in steps)][:TIMED]
    seconds = race(
        {"ours": ours, "textbook": lambda: [textbook.trial(model, d_a, steps) for steps in sample]}, rounds=3
    )
    our_trial = seconds["ours"] / settings.trials
    their_trial = seconds["textbook"] / len(sample)
    ratio = Ratio.from_rounds(their_trial, our_trial)
    yield Row(
        "One trial, with TPE, against the textbook's",
        "",
        f"{ratio:.0f}: {1000 * np.median(our_trial):.0f} ms against {np.median(their_trial):.2f} s",
    )
