"""What a search can be told."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from faa.augment.operations import PAPER_OPERATIONS
from faa.augment.policy import Excluded
from faa.budget import Seconds
from faa.search.objective import ObjectiveName
from faa.search.workers import WorkerSettings
from faa.settings import Few, Length
from faa.training.plan import ModelSettings

# Where the published settings differ from our defaults.
PAPER_PRESET = {"model": "wrn-40-2", "slice": None, "objective": "mean-loss"}


class SearchSettings(ModelSettings, WorkerSettings):
    preset: Literal["default", "paper"] = "default"
    folds: Few = 5
    rounds: Few = 2
    trials: Length = 200
    top: Length = 10
    slice: Annotated[int, Field(ge=2, le=10**9)] | None = 256  # images of D_A that score a candidate; None for all
    objective: ObjectiveName = "budgeted"
    time_budget: Seconds | None = None
    exclude: Excluded = ()

    @property
    def paper(self) -> bool:
        return self.preset == "paper"

    @property
    def most_trials(self) -> int:
        """With a time budget, only a `trials` that was asked for limits a chain."""
        return 10**6 if self.time_budget and "trials" not in self.model_fields_set else self.trials

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.top > self.trials:
            raise ValueError(f"--top {self.top} can't keep more than the {self.trials} of --trials. Lower --top.")
        if set(self.exclude) >= set(PAPER_OPERATIONS):
            raise ValueError("--exclude leaves no operation to search. Allow at least one.")
        return self
