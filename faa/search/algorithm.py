"""Fast AutoAugment (Lim et al., 2019)."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import TypeAdapter

from faa.augment.policy import Policy
from faa.progress import Progress
from faa.search.chain import SUB_POLICIES, Chain, Trial, run_chain
from faa.search.folds import Context, Fold, split, train_fold
from faa.search.merge import best, merge
from faa.search.space import Space
from faa.search.workers import Pool
from faa.storage import write_atomically

Chains = dict[tuple[int, int], list[Trial]]  # by fold and round

_TRIALS = TypeAdapter(list[Trial])
_PASSES_PER_TRAINING_IMAGE = 3  # a backward pass costs about two forward ones
_ADVICE = "To shorten it, lower --epochs, --trials, --slice, --folds or --subset, or use --model small."


@dataclass(frozen=True)
class Search:
    """The steps of a search. Each stores its units in `folder` as they finish, and skips those that are there."""

    context: Context
    folder: Path
    pool: Pool
    progress: Progress

    def fast_autoaugment(self) -> Policy:
        settings = self.context.settings
        folds = split(self.context.images, settings.folds, settings.seed)
        folds = self.train(folds)
        space = Space.of_paper(settings.exclude)
        chains = self.explore([Chain(fold, round, space) for fold in folds for round in range(settings.rounds)])
        kept = {key: best(trials, settings.top) for key, trials in chains.items()}
        write_atomically(self.folder / "trials.csv", _table(chains, kept).to_csv(index=False))
        return merge((trial for trials in kept.values() for trial in trials), space)

    def train(self, folds: list[Fold]) -> list[Fold]:
        files = {self.folder / "folds" / f"{fold.index}.safetensors": fold for fold in folds}
        missing = {file: fold for file, fold in files.items() if not file.exists()}
        total = sum(self.context.plan.recipe.images_seen(len(fold.d_m)) for fold in missing.values())
        later = self.context.settings.rounds * sum(map(self._passes_of_chain, folds)) / _PASSES_PER_TRAINING_IMAGE
        with self.progress.stage("Training fold models", total, later=later, advice=_ADVICE) as advance:
            self.pool(train_fold, self.context, missing, write_atomically, advance)
        return [fold.trained(file.read_bytes()) for file, fold in files.items()]

    def explore(self, chains: list[Chain]) -> Chains:
        def store(file: Path, trials: list[Trial]) -> None:
            write_atomically(file, _TRIALS.dump_json(trials))

        files = {self.folder / "chains" / f"{chain.fold.index}-{chain.round}.json": chain for chain in chains}
        missing = {file: chain for file, chain in files.items() if not file.exists()}
        total = sum(self._passes_of_chain(chain.fold) for chain in missing.values())
        with self.progress.stage("Trying candidates", total, advice=_ADVICE) as advance:
            self.pool(run_chain, self.context, missing, store, advance)
        return {(c.fold.index, c.round): _TRIALS.validate_json(file.read_bytes()) for file, c in files.items()}

    def _passes_of_chain(self, fold: Fold) -> int:
        settings = self.context.settings
        return settings.trials * SUB_POLICIES * min(settings.slice or len(fold.d_a), len(fold.d_a))


def _table(chains: Chains, kept: Mapping[tuple[int, int], list[Trial]]) -> pd.DataFrame:
    """A row for each trial, with columns such as p_0_1 for the probability of sub-policy 0's step 1."""
    rows: list[dict[str, Any]] = []
    for (fold, round), trials in chains.items():
        for number, trial in enumerate(trials):
            is_kept = any(trial is other for other in kept[fold, round])
            rows.append({"fold": fold, "round": round, "trial": number, "score": trial.score, "kept": is_kept})
            for row, steps in enumerate(trial.candidate):
                for slot, step in enumerate(steps):
                    rows[-1] |= {f"{field}_{row}_{slot}": value for field, value in step}
    return pd.DataFrame(rows)
