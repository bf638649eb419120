"""What a search can be told."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from faa.augment.settings import AugmentSettings
from faa.budget import BudgetSettings
from faa.settings import Few, Length
from faa.training.recipes import FOLD, PAPER, Recipe
from faa.training.settings import ModelSettings

ObjectiveName = Literal["budgeted", "mean-loss", "any-of-five"]
D_A_SHARE = 0.4
_FOLD_IMAGES_SEEN = 48_000


@dataclass(frozen=True, kw_only=True)
class SearchPreset:
    defaults: Mapping[str, Any] = field(default_factory=dict)
    fold_recipe: Recipe | None = None  # None for one that is sized to the data
    screens: bool = True  # else the space is the paper's
    balances_classes: bool = True
    shares_draws: bool = True  # all candidates meet the same coins and signs, so they differ by merit and not by luck
    prefers_variety: bool = True  # among the candidates that it keeps


SEARCH_PRESETS = {
    "default": SearchPreset(),
    # Lim et al., Fast AutoAugment
    "paper": SearchPreset(
        defaults={"model": "wrn-40-2", "slice": None, "objective": "mean-loss"},
        fold_recipe=PAPER,
        screens=False,
        balances_classes=False,
        shares_draws=False,
        prefers_variety=False,
    ),
}


class AlgorithmSettings(ModelSettings, AugmentSettings, BudgetSettings):
    panel = "Search"
    presets = SEARCH_PRESETS

    preset: Literal["default", "paper"] = "default"
    """paper: the published algorithm and settings. Needs a GPU or days."""
    folds: Few = 5
    """K: splits, each with a model of its own."""
    rounds: Few = 2
    """T: TPE chains on each fold."""
    trials: Length = 200
    """B: candidates in each chain."""
    top: Length = 10
    """N: candidates kept from each chain."""
    slice: Annotated[int, Field(ge=2, le=10**9)] | None = 256
    """Held-out images that score a candidate."""
    objective: ObjectiveName = "budgeted"
    """What a candidate's score means."""

    @property
    def method(self) -> SearchPreset:
        return SEARCH_PRESETS[self.preset]

    @property
    def most_trials(self) -> int:
        """With a time budget, only a `trials` that was asked for limits a chain."""
        return 10**6 if self.time_budget and "trials" not in self.model_fields_set else self.trials

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"trials": self.most_trials}

    def recipe(self, images: int) -> Recipe:
        """Of the fold models. Ours see about the same number of images whatever the size of the data set."""
        d_m = (1 - D_A_SHARE) * images
        if self.network.pretrained:
            return super().recipe(int(d_m))
        epochs = min(max(int(_FOLD_IMAGES_SEEN / d_m), 20), 60)
        return self.applied_to(self.method.fold_recipe or FOLD.lasting(epochs))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        from faa.augment.operations import PAPER_OPERATIONS

        if self.top > self.trials:
            raise ValueError(f"--top {self.top} can't keep more than the {self.trials} of --trials. Lower --top.")
        if set(self.exclude) >= set(PAPER_OPERATIONS):
            raise ValueError("--exclude leaves no operation to search. Allow at least one.")
        return self
