"""Fast AutoAugment (Lim et al., 2019)."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import safetensors.torch
from pydantic import TypeAdapter

from faa.augment.policy import Policy
from faa.budget import Budget
from faa.parallel.units import Pool
from faa.progress import Advance, Progress
from faa.search import probes
from faa.search.chain import Chain, Trial, run_chain
from faa.search.folds import Fold, SearchContext, split, train_fold
from faa.search.journal import Journal
from faa.search.merge import best, best_varied, merge
from faa.search.objective import OBJECTIVES
from faa.search.screen import FILE as SCREEN
from faa.search.screen import Screen
from faa.search.sizing import chain_deadlines
from faa.search.space import Space
from faa.storage import REDO, read_stored, reading_stored, write_atomically, write_json

Chains = dict[tuple[int, int], list[Trial]]  # by fold and round

TRIALS = "trials.csv"
_TRIALS = TypeAdapter(list[Trial])
_PASSES_PER_TRAINING_IMAGE = 3  # a backward pass costs about two forward ones
_ADVICE = "To shorten it, pass --time-budget, lower --epochs, --trials, --slice or --folds, or use --model small."


@dataclass(frozen=True)
class Search:
    """The steps of a search. Each stores its units in `folder` as they finish, and skips those that are there."""

    context: SearchContext
    classes: tuple[str, ...]
    folder: Path
    pool: Pool
    progress: Progress
    budget: Budget | None = None

    def fast_autoaugment(self) -> Policy:
        settings = self.context.settings
        folds = self.train(split(self.context.images, settings.folds, settings.seed))
        space = Space.of_screen(self.screen(folds)) if settings.method.screens else Space.of_paper(settings.exclude)
        chains = self.explore([Chain(fold, round, space) for fold in folds for round in range(settings.rounds)])
        pick = best_varied if settings.method.prefers_variety else best
        kept = {key: pick(trials, settings.top) for key, trials in chains.items()}
        write_atomically(self.folder / TRIALS, _table(chains, kept).to_csv(index=False))
        return merge((trial for trials in kept.values() for trial in trials), space)

    def train(self, folds: list[Fold]) -> list[Fold]:
        files = {self.folder / "folds" / f"{fold.index}.safetensors": fold for fold in folds}
        missing = {file: fold for file, fold in files.items() if not file.exists()}
        total = sum(self.context.plan.recipe.images_seen(len(fold.d_m)) for fold in missing.values())
        later = self._passes_of_chains(folds * self.context.settings.rounds) / _PASSES_PER_TRAINING_IMAGE
        with self.progress.stage(
            "Training fold models", total, later=0 if self.budget else later, advice=_ADVICE
        ) as advance:
            self.pool.run(train_fold, self.context, missing, write_atomically, advance)
        return [fold.trained(_read_weights(file)) for file, fold in files.items()]

    def screen(self, folds: list[Fold]) -> Screen:
        file = self.folder / SCREEN
        if not file.exists():
            measured: dict[int, pd.DataFrame] = {}
            total = sum(probes.passes(self.context, fold) for fold in folds)
            with self.progress.stage("Screening operations", total) as advance:
                self.pool.run(probes.screen_fold, self.context, dict(enumerate(folds)), measured.__setitem__, advance)
            measurements = pd.concat([measured[index] for index in sorted(measured)], ignore_index=True)
            write_json(file, vars(Screen.of(measurements, self.classes, self.context.settings.exclude)))
        screen = Screen.read(self.folder)
        self.progress.say("\n".join(screen.in_words()))
        return screen

    def explore(self, chains: list[Chain]) -> Chains:
        files = {
            self.folder / "chains" / f"{chain.fold.index}-{chain.round}.json": chain
            for chain in chains
            if chain.space.ceilings  # the screen may have left nothing to try
        }
        journals = {file: Journal(file.with_suffix(".jsonl")) for file in files if not file.exists()}
        ends = chain_deadlines(len(journals), self.pool.workers, self.budget)
        missing = {
            file: files[file]._replace(known=tuple(journal.trials), until=until)
            for (file, journal), until in zip(journals.items(), ends, strict=True)
        }
        if known := sum(len(journal.trials) for journal in journals.values()):
            self.progress.say(f"Continuing after {known:,} trial(s) of unfinished chains.")

        def store(file: Path, trials: list[Trial]) -> None:
            write_atomically(file, _TRIALS.dump_json(trials))
            journals[file].file.unlink()

        total = self._passes_of_chains([chain.fold for chain in missing.values()])
        with self._stage("Trying candidates", total) as advance:
            self.pool.run(
                run_chain, self.context, missing, store, advance, lambda file, note: journals[file].add(*note)
            )
        return {(c.fold.index, c.round): read_stored(file, list[Trial], REDO) for file, c in files.items()}

    @contextmanager
    def _stage(self, label: str, total: float) -> Iterator[Advance]:
        """With a budget nobody knows the number of trials, so progress goes by the clock."""
        if not (budget := self.budget):
            with self.progress.stage(label, total, advice=_ADVICE) as advance:
                yield advance
            return
        left = budget.left()

        def tick(amount: float) -> None:
            nonlocal left
            before = left
            left = budget.left()
            advance(before - left)

        with self.progress.stage(label, max(left, 1)) as advance:
            yield tick

    def _passes_of_chains(self, folds: list[Fold]) -> int:
        settings = self.context.settings
        views = settings.trials * OBJECTIVES[settings.objective].sub_policies
        return views * sum(fold.size(settings.slice) for fold in folds)


def read_trials(folder: Path) -> pd.DataFrame:
    with reading_stored(folder / TRIALS, REDO):
        return pd.read_csv(folder / TRIALS, usecols=["fold", "round", "trial", "score"])


def _read_weights(file: Path) -> bytes:
    with reading_stored(file, REDO):
        safetensors.torch.load(weights := file.read_bytes())
    return weights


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
    return pd.DataFrame(rows or {column: [] for column in ("fold", "round", "trial", "score", "kept")})
