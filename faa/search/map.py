"""The search's `map`: it runs jobs side by side, stores each result, and skips what is stored already."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from faa.budget import Budget
from faa.parallel.units import Pool, Report
from faa.progress import Progress
from faa.search.context import SearchContext
from faa.search.journal import Journal
from faa.storage import REDO, reading_stored, write_atomically

_ADVICE = "To shorten it, pass --time-budget, lower --epochs, --trials, --slice or --folds, or use --model small."


@dataclass(frozen=True)
class Stage[R]:
    label: str
    folder: str  # in the run folder
    run: Callable[[SearchContext, Any, Report], bytes]  # on a worker, for one job
    work: Callable[[SearchContext, Any], float]  # the sum of what `run` reports
    read: Callable[[bytes], R]


@dataclass(frozen=True)
class Search:
    """A search's data and settings, with the workers and the run folder that it uses."""

    context: SearchContext
    pool: Pool
    folder: Path
    progress: Progress
    budget: Budget | None = None
    prefix: str = ""  # of its files' names, which parts them from those of a search on smaller images

    def map[R](self, stage: Stage[R], jobs: Mapping[str, Any], later: float = 0) -> list[R]:
        """Return each job's result. Its key names the file that holds it. `later` is the work of later stages."""
        files = {self.folder / stage.folder / f"{self.prefix}{name}": job for name, job in jobs.items()}
        journals = {file: Journal(file.with_suffix(".journal")) for file in files if not file.exists()}
        missing = {
            file: replace(files[file], journal=tuple(journal.scores)) if journal.scores else files[file]
            for file, journal in journals.items()
        }
        if known := sum(len(journal.scores) for journal in journals.values()):
            self.progress.say(f"Continuing after {known:,} trial(s) of unfinished studies.")

        def store(file: Path, result: bytes) -> None:
            write_atomically(file, result)
            journals[file].file.unlink(missing_ok=True)

        total = sum(stage.work(self.context, job) for job in missing.values())
        with self.progress.stage(stage.label, total, later=later, advice=_ADVICE) as advance:
            self.pool.run(
                stage.run, self.context, missing, store, advance, lambda file, note: journals[file].add(*note)
            )
        return [_read(stage, file) for file in files]

    def with_share_of_time(self, share: float) -> Self:
        """Return a search that has this share of the remaining time budget, if there is one."""
        return replace(self, budget=Budget(share * self.budget.left(), time.time())) if self.budget else self

    def seconds_for_a_study(self) -> float:
        """Return a study's time limit. Those that run one after another share the remaining budget equally."""
        if self.budget is None:
            return math.inf
        settings = self.context.settings
        in_a_row = math.ceil(settings.folds * settings.rounds / self.pool.workers)
        return max(self.budget.left(), 1e-3) / in_a_row


def _read[R](stage: Stage[R], file: Path) -> R:
    with reading_stored(file, REDO):
        return stage.read(file.read_bytes())
