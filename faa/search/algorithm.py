"""Fast AutoAugment (Lim et al., 2019)."""

import math
import time

import numpy as np

from faa.augment.policy import SubPolicy
from faa.errors import RunError
from faa.parallel.units import Report
from faa.search.context import SearchContext
from faa.search.folds import train_folds
from faa.search.map import Search, Stage
from faa.search.objectives import Objective
from faa.search.space import Space
from faa.search.study import STUDIES_FOLDER, TRIALS, Study, Trial, best, study_work
from faa.search.tpe import Tpe
from faa.seeds import generator


def fast_autoaugment(search: Search, space: Space, objective: Objective) -> tuple[SubPolicy, ...]:
    """Return the sub-policies of the N best candidates in each of K × T studies."""
    settings = search.context.settings
    studies = [
        Study(fold, round, space, objective, search.seconds_for_a_study())
        for fold in train_folds(search)  # K models, trained without augmentation
        for round in range(settings.rounds)  # T
    ]
    merged = list[SubPolicy]()
    for trials in search.map(_STUDIES, {study.file: study for study in studies}):  # B trials each
        for trial in best(trials, settings.top, objective.selection):  # N
            merged += trial.candidate
    return tuple(merged)


def run_study(context: SearchContext, study: Study, report: Report) -> bytes:
    """Let TPE propose B candidates, and score each on the fold's frozen model.

    The seeds come from the fold and the round, so the result doesn't depend on the worker. Given the same scores TPE
    proposes the same candidates, so resuming a study is replaying the scores in its journal.
    """
    settings = context.settings
    began = time.time()
    keys = (settings.seed, study.fold.index, study.round + 1)
    rng = np.random.default_rng(keys)
    score = study.objective.on_fold(context, study.fold, rng)
    tpe = Tpe(study.space.dimensions(), rng)
    trials = list[Trial]()
    done = 0.0
    for number in range(settings.most_trials):
        point = tpe.propose()
        candidate = study.space.candidate(point)
        value = study.journal[number] if number < len(study.journal) else score(candidate, generator(*keys, number))
        if not math.isfinite(value):
            raise RunError(f"A fold model gave a score of {value}, so no policy can be built. Try another --seed.")
        tpe.tell(point, value)
        trials.append(Trial(value, candidate))

        before = done
        done = min(max(len(trials) / settings.most_trials, (time.time() - began) / study.seconds), 1)
        metrics = {"trials": len(trials), "score": value, "best_score": tpe.best_score}
        report((done - before) * study_work(context, study), (number, value), **metrics)
        if done == 1 and len(trials) >= max(settings.top, len(study.journal)):
            break
    return TRIALS.dump_json(trials)


_STUDIES = Stage("Trying candidates", STUDIES_FOLDER, run_study, study_work, TRIALS.validate_json)
