"""Fast AutoAugment (Lim et al., 2019)."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
import safetensors.torch
from pydantic import TypeAdapter

from faa.augment.policy import Policy
from faa.budget import Budget
from faa.parallel.units import Pool, Unit
from faa.progress import Advance, Progress
from faa.search import probes, sites
from faa.search.adaptation import adapt_fold, adaptation_recipe
from faa.search.chain import Chain, Trial, run_chain, trial_images
from faa.search.differences import differences
from faa.search.folds import Fold, SearchContext, images_to_fit, split, train_fold
from faa.search.journal import Journal
from faa.search.matching import COLOUR, FORM, MatchingSpace
from faa.search.merge import best, best_varied, merge, merge_as_published, merge_matches
from faa.search.objective import OBJECTIVES
from faa.search.screen import FILE as SCREEN
from faa.search.screen import Screen
from faa.search.sight import Sight
from faa.search.sizing import chain_deadlines
from faa.search.space import SubPolicySpace
from faa.search.words import screen_in_words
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
    larger: Iterator[SearchContext] = field(default_factory=lambda: iter(()))  # the same, with ever larger images

    def fast_autoaugment(self) -> tuple[Policy, SearchContext]:
        """The context that found the policy has larger images if the first ones showed too little."""
        settings = self.context.settings
        folds = self.train(self.split())
        sub_policies = OBJECTIVES[settings.objective].sub_policies
        if not settings.method.screens:
            kept = self.best_in(SubPolicySpace.of_paper(settings.exclude, sub_policies), folds, best)
            return merge_as_published(kept, settings), self.context

        sight = Sight.of(folds)
        if not sight.is_clear and (enlarged := self.enlarged(sight)):
            return enlarged.fast_autoaugment()
        folds = folds if sight.too_weak else self.adapt(folds)
        screen = self.screen(folds, sight)
        if self.context.target:
            return merge_matches(self.best_matches(folds), screen, settings.seed), self.context
        kept = self.best_in(SubPolicySpace.of_screen(screen, sub_policies), folds, best_varied)
        return merge(kept, screen), self.context

    def split(self) -> list[Fold]:
        """A model that is judged on whole other sites would seem blind."""
        images = self.context.images
        settings = self.context.settings
        return split(sites.pooled(images) if sites.sites_of(images) else images, settings.folds, settings.seed)

    def train(self, folds: list[Fold]) -> list[Fold]:
        later = self._passes_of_chains(folds * self.context.settings.rounds) / _PASSES_PER_TRAINING_IMAGE
        work = [images_to_fit(self.context, fold) for fold in folds]
        weights = self._weights("Training fold models", train_fold, folds, work, "", 0 if self.budget else later)
        return [replace(fold, weights=learned) for fold, learned in zip(folds, weights, strict=True)]

    def enlarged(self, sight: Sight) -> "Search | None":
        if not (context := next(self.larger, None)):
            return None
        self.progress.say(
            f"At {self.context.plan.architecture.image_size} px the fold models get {sight.accuracy:.0%} right, and "
            f"can't tell all classes apart. Trying {context.plan.architecture.image_size} px."
        )
        return replace(self, context=context)

    def adapt(self, folds: list[Fold]) -> list[Fold]:
        """Pretrained features have met such changes already."""
        if self.context.fits_heads_only:
            return folds
        work = [adaptation_recipe(self.context).images_seen(len(fold.d_m)) for fold in folds]
        weights = self._weights("Adapting fold models", adapt_fold, folds, work, "-adapted")
        return [replace(fold, adapted_weights=learned) for fold, learned in zip(folds, weights, strict=True)]

    def screen(self, folds: list[Fold], sight: Sight) -> Screen:
        file = self.folder / SCREEN
        if not file.exists():
            if sight.too_weak:
                found = Screen.blind(sight, self.context)
            else:
                found = Screen.of(self._probe(folds), sight, self.classes, self.context)
            write_json(file, vars(found))
        screen = Screen.read(self.folder)
        self.progress.say("\n".join(screen_in_words(screen, self.context)))
        return screen

    def best_in(
        self, space: SubPolicySpace, folds: list[Fold], pick: Callable[[list[Trial], int], list[Trial]]
    ) -> list[Trial]:
        settings = self.context.settings
        chains = self.explore([Chain(fold, round, space) for fold in folds for round in range(settings.rounds)])
        return self._keep(chains, {key: pick(trials, settings.top) for key, trials in chains.items()})

    def best_matches(self, folds: list[Fold]) -> list[Trial]:
        """A chain on each fold matches the form. Its rounds then match the colours, as far as those differ."""
        settings = self.context.settings
        assert self.context.target
        alike = set(COLOUR.operations) - set(differences(self.context.images, self.context.target))
        unused = {*alike, *settings.exclude}
        form = MatchingSpace(FORM).without(settings.exclude)
        of_form = self.explore([Chain(fold, 0, form) for fold in folds], share=0.5)
        settled = {index: best(trials, 1)[0].candidate[0] for (index, _), trials in of_form.items()}
        of_colour = self.explore(
            [
                Chain(fold, 1 + round, MatchingSpace(COLOUR, settled.get(fold.index, ())).without(unused))
                for fold in folds
                for round in range(settings.rounds)
            ]
        )
        kept = {key: best(trials, settings.top) for key, trials in (of_colour or of_form).items()}
        return self._keep(of_form | of_colour, kept)

    def leave_sites_out(self) -> list[sites.LeftOutSite]:
        """No part of the policy, but it tells whether a new site is a worry."""
        images = self.context.images
        names = sites.sites_of(images)
        if not names or self.budget or not self.context.settings.method.screens:
            return []
        file = self.folder / sites.FILE
        if not file.exists():
            jobs = {name: (name, sites.fold_without(images, name, self.context.settings.seed)) for name in names}
            found: dict[str, sites.LeftOutSite] = {}
            total = sum(images_to_fit(self.context, fold) for _, fold in jobs.values())
            with self.progress.stage("Leaving out each site", total) as advance:
                self.pool.run(sites.leave_out, self.context, jobs, found.__setitem__, advance)
            write_json(file, [asdict(found[name]) for name in names])
        return read_stored(file, list[sites.LeftOutSite], REDO)

    def _weights(
        self, label: str, unit: Unit, folds: list[Fold], work: list[int], kind: str, later: float = 0
    ) -> list[bytes]:
        size = f"-{self.context.plan.architecture.image_size}px" if self.context.enlarged else ""
        files = [self.folder / "folds" / f"{fold.index}{size}{kind}.safetensors" for fold in folds]
        missing = {file: fold for file, fold in zip(files, folds, strict=True) if not file.exists()}
        total = sum(work[fold.index] for fold in missing.values())
        with self.progress.stage(label, total, later=later, advice=_ADVICE) as advance:
            self.pool.run(unit, self.context, missing, write_atomically, advance)
        return list(map(_read_weights, files))

    def _probe(self, folds: list[Fold]) -> pd.DataFrame:
        measured: dict[int, pd.DataFrame] = {}
        total = sum(probes.probed_images(self.context, fold) for fold in folds)
        with self.progress.stage("Screening operations", total) as advance:
            self.pool.run(probes.screen_fold, self.context, dict(enumerate(folds)), measured.__setitem__, advance)
        return pd.concat([measured[index] for index in sorted(measured)], ignore_index=True)

    def _keep(self, chains: Chains, kept: Chains) -> list[Trial]:
        write_atomically(self.folder / TRIALS, _table(chains, kept).to_csv(index=False))
        return [trial for trials in kept.values() for trial in trials]

    def explore(self, chains: list[Chain], share: float = 1) -> Chains:
        """Under a budget, they get `share` of the time that is left."""
        files = {
            self.folder / "chains" / f"{chain.fold.index}-{chain.round}.json": chain
            for chain in chains
            if chain.space.dimensions()  # the screen may have left nothing to try
        }
        journals = {file: Journal(file.with_suffix(".jsonl")) for file in files if not file.exists()}
        ends = chain_deadlines(len(journals), self.pool.workers, self.budget, share)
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
        return views * sum(trial_images(self.context, fold) for fold in folds)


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
            is_kept = any(trial is other for other in kept.get((fold, round), ()))
            rows.append({"fold": fold, "round": round, "trial": number, "score": trial.score, "kept": is_kept})
            for row, steps in enumerate(trial.candidate):
                for slot, step in enumerate(steps):
                    rows[-1] |= {f"{field}_{row}_{slot}": value for field, value in step}
    return pd.DataFrame(rows or {column: [] for column in ("fold", "round", "trial", "score", "kept")})
