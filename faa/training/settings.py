"""What a training can be told."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from faa.recall import RecallSettings
from faa.settings import NOT_IDENTITY, Few, Location, Seed, Settings
from faa.training.recipes import RECIPES, REFERENCE, Recipe

if TYPE_CHECKING:
    from faa.models.registry import Network
    from faa.runs.record import TrainRecord

LossForm = Literal["offset", "weights"]
Metric = Literal["balanced_accuracy", "accuracy", "macro_f1", "worst_recall", "minor_accuracy"]


def _check_model(model: Any) -> Any:
    from faa.models.registry import look_up
    from faa.models.trained import Trained

    if model is None or isinstance(model, Trained):
        return model
    if not isinstance(model, str) and (not callable(model) or hasattr(model, "state_dict")):
        raise ValueError("give a network's name, or a function from the number of classes to a new network")
    look_up(model)
    return model


def _check_weights(path: Any) -> Any:
    """Absolute, since workers start elsewhere."""
    if path and not Path(path).exists():
        raise ValueError("there is no such file or run folder")
    return path and Path(path).absolute()


Model = Annotated[str | Callable[[int], Any] | None, BeforeValidator(_check_model), NOT_IDENTITY]
Weights = Annotated[Location, AfterValidator(_check_weights)]
Device = Annotated[str, BeforeValidator(str), NOT_IDENTITY]  # a torch.device will do


class RecipeSettings(Settings):
    """Each of these that is given replaces the field of its name in the network's `Recipe`, which a run records."""

    panel = "Recipe"

    epochs: Annotated[int, Field(ge=0, le=10**6)] | None = None
    """Length of the schedule; 0 fits only a pretrained network's head. By default the recipe's."""
    lr: Annotated[float | None, Field(gt=0, le=100), NOT_IDENTITY] = Field(
        default=None, serialization_alias="learning_rate"
    )
    """The peak learning rate. By default the recipe's."""
    batch_size: Annotated[int | None, Field(ge=2, le=2**16), NOT_IDENTITY] = None
    """Images in a step. By default the recipe's."""
    weight_decay: Annotated[float | None, Field(ge=0, le=10), NOT_IDENTITY] = None
    """The weight decay. By default the recipe's."""

    def applied_to(self, recipe: Recipe) -> Recipe:
        given = self.model_dump(include=set(RecipeSettings.model_fields), exclude_none=True, by_alias=True)
        return recipe.only_the_head() if self.epochs == 0 else replace(recipe, **given)


class ModelSettings(RecipeSettings):
    panel = "Model"

    default_model: ClassVar[str] = "small"
    continues_runs: ClassVar[bool] = False

    model: Model = None
    """small, resnet18, resnet32, wrn-40-2, wrn-28-10 or a timm name. By default small, but resnet18 to train."""
    width: Few | None = None
    """Channels of the first stage of faa's own networks. By default the published number."""
    pretrained: bool = False
    """Start from pretrained weights: DINOv2-small's, unless --model names another of timm's networks."""
    weights: Weights = None
    """Start from the timm weights in this file, with no download. `faa train` also takes an earlier run's folder."""
    seed: Seed = 0
    """Seeds the weights and every random draw. By default 0."""
    device: Device = "auto"
    """auto, cpu, cuda, cuda:N or mps."""

    @property
    def earlier_run(self) -> TrainRecord | None:
        from faa.runs.record import TrainRecord

        return TrainRecord.read(self.weights) if self.weights and Path(self.weights).is_dir() else None

    @property
    def network(self) -> Network:
        from faa.models.registry import default_pretrained, look_up

        if earlier := self.earlier_run:
            return look_up(self.model or earlier.architecture["model"], earlier.is_pretrained)
        if self.pretrained or self.weights:
            return look_up(self.model or default_pretrained(Path(self.weights) if self.weights else None), True)
        return look_up(self.model or self.default_model)

    def recipe(self, images: int) -> Recipe:
        recipe = self.applied_to(RECIPES[self.network.recipe](images, self.applied_to))
        return replace(recipe, whitens=False) if self.weights else recipe

    @model_validator(mode="after")
    def _fit_the_network(self) -> Self:
        if not (self.model or self.weights or self.width or self.epochs == 0):
            return self  # without importing torch, so that another flag's error comes at once
        if self.weights and Path(self.weights).is_dir():
            self._check_earlier_run()
        if self.epochs == 0 and not self.network.pretrained:
            raise ValueError("--epochs 0 fits only the head of a pretrained network. Add --pretrained, or raise it.")
        if self.network.width is None and self.width:
            raise ValueError("--width applies to faa's own networks, and not to timm's, pretrained ones or yours.")
        return self

    def _check_earlier_run(self) -> None:
        from faa.runs.models import check_model

        if not (self.continues_runs and (earlier := self.earlier_run)):
            raise ValueError(
                f"--weights {self.weights}: only `faa train` continues from a run. Give a file of weights."
            )
        check_model(earlier, self.model if callable(self.model) else None)
        name = earlier.architecture["model"]
        is_same = earlier.has_custom_network or self.network.name == name
        if not is_same or (self.pretrained and not earlier.is_pretrained):
            raise ValueError(f"{earlier.folder} holds {name}, and that can't change. Drop --model and --pretrained.")


@dataclass(frozen=True, kw_only=True)
class TrainingPreset:
    defaults: Mapping[str, Any] = field(default_factory=dict)
    recipe: Recipe | None = None  # in place of the network's
    adapts_beta_range: bool = True
    film: Literal["head", "blocks"] = "head"
    reference_augmentation: bool = False  # where no policy is given


TRAINING_PRESETS = {
    "default": TrainingPreset(),
    # statsu1990/yoto_class_balanced_loss
    "paper": TrainingPreset(
        defaults={"loss": "weights", "hold_out": 0, "views": 1},
        recipe=REFERENCE,
        adapts_beta_range=False,
        film="blocks",
        reference_augmentation=True,
    ),
}


class TrainingSettings(ModelSettings, RecallSettings):
    panel = "Class balance"
    presets = TRAINING_PRESETS
    default_model = "resnet18"
    continues_runs = True

    preset: Literal["default", "paper"] = "default"
    """paper: the YOTO reference's recipe, β range and augmentation."""
    yoto: bool = False
    """Train one model for every class-balance setting β."""
    beta: Annotated[float, Field(ge=0, le=1)] | None = None
    """Train for one β, from 0 (plain) to 1 (inverse class frequency)."""
    loss: LossForm = "offset"
    """How β enters the loss: as a logit adjustment, or as class weights."""
    metric: Metric = "balanced_accuracy"
    """What a YOTO model's β is chosen for."""
    hold_out: Annotated[float, Field(ge=0, le=0.5)] | None = None
    """The share to validate on, with no such split. By default 0, but 0.2 for a recall target and 0.1 for --metric."""
    folds: Annotated[int, Field(ge=2, le=1024)] | None = None
    """Cross-validate with this many more trainings, so that every training image serves for validation too."""
    retrain: bool = False
    """After choosing β, train again, on the validation images too."""
    views: Annotated[int, Field(ge=1, le=8), NOT_IDENTITY] = 4
    """Test-time augmentation: average over up to this many of the policy's flips and turns. 1 turns that off."""

    @property
    def share_held_out(self) -> float:
        if self.hold_out is not None:
            return self.hold_out
        if self.recall_target():
            return 0.2
        return 0.1 if self._asks_for_a_choice else 0

    @property
    def _asks_for_a_choice(self) -> bool:
        return self.retrain or self.metric != "balanced_accuracy"

    @property
    def method(self) -> TrainingPreset:
        return TRAINING_PRESETS[self.preset]

    def recipe(self, images: int) -> Recipe:
        return self.applied_to(self.method.recipe) if self.method.recipe else super().recipe(images)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.yoto and self.beta is not None:
            raise ValueError("--yoto trains for every β and --beta for one. Pass only one of them.")
        if (self.pretrained or self.weights) and self.method.recipe:
            raise ValueError(f"--preset {self.preset} trains from scratch. Drop it, or --pretrained and --weights.")
        if self._asks_for_a_choice and not self.yoto:
            raise ValueError("--metric and --retrain are about choosing β after training. Add --yoto.")
        if self.folds and (self.hold_out or self.retrain):
            raise ValueError("With --folds, the model learns from all training images. Drop --hold-out and --retrain.")
        self.recall_target()
        return self
