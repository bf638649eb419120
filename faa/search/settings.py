"""What a search can be told."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from faa.augment.operation_names import FLIPS_AND_TURNS, PAPER_OPERATIONS, SEARCHED_OPERATIONS
from faa.augment.settings import AugmentSettings, OperationNames
from faa.budget import BudgetSettings
from faa.settings import Few, Length
from faa.training.recipes import ADAMW, FROM_SCRATCH, PAPER, SGD, Recipe
from faa.training.settings import ModelSettings, RecipeSettings

ObjectiveName = Literal["refit-gain", "mean-loss", "any-of-five"]
D_A_SHARE = 0.4
_FOLD_IMAGES_SEEN = 4000
_FOLD_RECIPE = replace(FROM_SCRATCH, learning_rate=0.1)  # so short a training gains from a high rate
_FOR_LARGE_IMAGES = {"rounds": 1, "trials": 50, "slice": 64}
_FOR_FROZEN_NETWORKS = {"folds": 2, "rounds": 1, "trials": 40, "top": 20, "slice": 32}
_FOR_DENSE_TARGETS = _FOR_FROZEN_NETWORKS | {"slice": 16}  # every cell of an image is an example


@dataclass(frozen=True, kw_only=True)
class SearchPreset:
    defaults: Mapping[str, Any] = field(default_factory=dict)
    fold_recipe: Recipe | None = None  # None for one that is sized to the data
    measures_symmetries: bool = True  # else the flip, the crop and the space are the paper's
    fill: Literal["grey", "reflect"] = "reflect"


SEARCH_PRESETS = {
    "default": SearchPreset(),
    # Lim et al., Fast AutoAugment
    "paper": SearchPreset(
        defaults={"model": "wrn-40-2", "slice": None, "objective": "mean-loss"},
        fold_recipe=PAPER,
        measures_symmetries=False,
        fill="grey",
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
    """T: TPE studies on each fold."""
    trials: Length = 200
    """B: candidates in each study."""
    top: Length = 10
    """N: candidates kept from each study."""
    slice: Annotated[int, Field(ge=2, le=10**9)] | None = 256
    """Images that each trial augments, but at least two for each class."""
    objective: ObjectiveName = "refit-gain"
    """What a candidate's score means."""
    always: OperationNames = ()
    """Flips and turns that you know keep the labels, out of FlipX,FlipY,Rotate90. Every class gets them."""

    @property
    def method(self) -> SearchPreset:
        return SEARCH_PRESETS[self.preset]

    @property
    def sub_policies(self) -> int:
        """Sub-policies in a candidate. The paper has five. With one, no harmful one hides behind harmless ones."""
        return 5 if self.objective in ("mean-loss", "any-of-five") else 1

    @property
    def most_trials(self) -> int:
        """The limit on a study's trials. Under a time budget, only an explicit `trials` sets one."""
        return 10**6 if self.time_budget and "trials" not in self.model_fields_set else self.trials

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"trials": self.most_trials}

    def for_large_images(self, is_dense: bool = False) -> Self:
        """Return settings with fewer and smaller trials, as far as the user hasn't set them."""
        sizes = (
            _FOR_DENSE_TARGETS if is_dense else _FOR_FROZEN_NETWORKS if self.network.pretrained else _FOR_LARGE_IMAGES
        )
        settings = self.model_copy(update={name: sizes[name] for name in sizes.keys() - self.model_fields_set})
        trials = max(settings.trials, self.top)
        return settings.model_copy(update={"trials": trials, "top": min(settings.top, trials)})

    def recipe(self, images: int) -> Recipe:
        """Return the fold models' recipe, which sees about the same number of images for any data set."""
        epochs = min(max(round(_FOLD_IMAGES_SEEN / ((1 - D_A_SHARE) * images)), 1), 60)
        if self.network.recipe == "from-scratch":
            recipe = _FOLD_RECIPE.lasting(epochs)
        else:  # the other optimisers need more steps
            recipe = ADAMW if self.network.recipe == "adamw" else SGD
            recipe = recipe.lasting(min(round(2.5 * epochs), 60))
        return self.applied_to(self.method.fold_recipe or recipe)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.top > self.trials:
            raise ValueError(f"--top {self.top} can't keep more than the {self.trials} of --trials. Lower --top.")
        if set(self.exclude) >= set(PAPER_OPERATIONS if self.preset == "paper" else SEARCHED_OPERATIONS):
            raise ValueError("--exclude leaves no operation to search. Allow at least one.")
        if others := sorted(set(self.always) - set(FLIPS_AND_TURNS)):
            raise ValueError(f"--always takes {', '.join(FLIPS_AND_TURNS)}, and not {others[0]}.")
        if both := sorted(set(self.always) & set(self.exclude)):
            raise ValueError(f"{both[0]} is in both --always and --exclude. Keep it in one.")
        if any(getattr(self, name) is not None for name in RecipeSettings.model_fields) and self.network.pretrained:
            raise ValueError(
                "A search doesn't train a pretrained network, so it has no recipe. "
                "Drop --epochs, --lr, --batch-size and --weight-decay."
            )
        return self
