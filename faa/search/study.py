"""A study, which is one round of TPE on one fold, and the table of a search's trials."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from pydantic import TypeAdapter

from faa.search.context import SearchContext
from faa.search.folds import Fold
from faa.search.objectives import OBJECTIVES, Objective, Selection
from faa.search.space import Candidate, Space
from faa.storage import REDO, read_stored, reading_stored, write_atomically

TRIALS_FILE = "trials.csv"
STUDIES_FOLDER = "studies"
_COLUMNS = ("objective", "fold", "round", "trial", "score", "kept")


class Trial(NamedTuple):
    score: float  # lower is better
    candidate: Candidate


TRIALS = TypeAdapter(list[Trial])


@dataclass(frozen=True)
class Study:
    fold: Fold
    round: int
    space: Space
    objective: Objective
    seconds: float  # after which it ends early
    journal: tuple[float, ...] = ()  # the scores that an earlier attempt has found

    @property
    def file(self) -> str:
        return f"{self.objective.name}-{self.fold.index}-{self.round}.json"


def study_work(context: SearchContext, study: Study) -> float:
    """Count the images that a study passes through the model, without a time budget."""
    return context.settings.trials * context.settings.sub_policies * study.fold.slice_size(context)


def best(trials: Sequence[Trial], count: int, selection: Selection) -> list[Trial]:
    """Return the top candidates. TPE settles on a few operations, so a `varied` selection takes unused ones first."""
    left = sorted((trial for trial in trials if trial.score <= selection.worst_kept), key=lambda trial: trial.score)
    if not selection.varied:
        return left[:count]
    kept = list[Trial]()
    uses = Counter[str]()
    while left and len(kept) < count:
        repeats = [sum(uses[op] for op in _operations(trial)) for trial in left]
        kept.append(left.pop(repeats.index(min(repeats))))
        uses.update(_operations(kept[-1]))
    return kept


def _operations(trial: Trial) -> list[str]:
    return [step.op for steps in trial.candidate for step in steps]


def write_trials(folder: Path, top: int) -> None:
    """Gather the studies into one table, with columns such as p_0_1 for the probability of sub-policy 0's step 1."""
    selections = {objective.name: objective.selection for objective in OBJECTIVES.values()}
    rows: list[dict[str, Any]] = []
    for file in sorted(folder.glob(f"{STUDIES_FOLDER}/*.json")):
        objective, fold, round = file.stem.split("px-")[-1].rsplit("-", 2)
        trials = read_stored(file, list[Trial], REDO)
        kept = {id(trial) for trial in best(trials, top, selections.get(objective, Selection()))}
        for number, trial in enumerate(trials):
            values = (objective, int(fold), int(round), number, trial.score, id(trial) in kept)
            rows.append(dict(zip(_COLUMNS, values, strict=True)) | _steps_of(trial.candidate))
    table = pd.DataFrame(rows) if rows else pd.DataFrame(columns=_COLUMNS)
    write_atomically(folder / TRIALS_FILE, table.to_csv(index=False))


def _steps_of(candidate: Candidate) -> dict[str, Any]:
    return {
        f"{field}_{row}_{slot}": value
        for row, steps in enumerate(candidate)
        for slot, step in enumerate(steps)
        for field, value in step
    }


def read_trials(folder: Path) -> pd.DataFrame:
    with reading_stored(folder / TRIALS_FILE, REDO):
        return pd.read_csv(folder / TRIALS_FILE, usecols=_COLUMNS)
