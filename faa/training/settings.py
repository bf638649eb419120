"""What a training can be told."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from faa.settings import NOT_IDENTITY, Few, Length, Location, Seed, Settings
from faa.training.recipes import RECIPES, REFERENCE, Recipe

if TYPE_CHECKING:
    from faa.models.registry import Network

LossForm = Literal["offset", "weights"]
Metric = Literal["balanced_accuracy", "accuracy", "macro_f1", "worst_recall", "minor_accuracy"]


def _check_model(model: Any) -> Any:
    from faa.models.registry import look_up

    if not isinstance(model, str) and (not callable(model) or hasattr(model, "state_dict")):
        raise ValueError("give a network's name, or a function from the number of classes to a new network")
    look_up(model)
    return model


def _as_name(name: Any) -> Any:
    """Classes from Python are often numbers."""
    return name if name is None else str(name)


def _check_share(share: float) -> float:
    if not 0 < share < 1:
        raise ValueError("give a share above 0 and below 1, such as 0.95")
    return share


def _check_file(path: Any) -> Any:
    """Absolute, since workers start elsewhere."""
    if path and not Path(path).is_file():
        raise ValueError("there is no such file")
    return path and Path(path).absolute()


Model = Annotated[str | Callable[[int], Any], BeforeValidator(_check_model), NOT_IDENTITY]
Device = Annotated[str, BeforeValidator(str), NOT_IDENTITY]  # a torch.device will do


class RecipeSettings(Settings):
    """Each of these that is given replaces the field of its name in the network's `Recipe`, which a run records."""

    panel = "Recipe"

    epochs: Length | None = None
    """Length of the schedule. By default the recipe's."""
    lr: Annotated[float | None, Field(gt=0, le=100), NOT_IDENTITY] = Field(
        default=None, serialization_alias="learning_rate"
    )
    """The peak learning rate. By default the recipe's."""
    batch_size: Annotated[int | None, Field(ge=2, le=2**16), NOT_IDENTITY] = None
    """Images in a step. By default the recipe's."""
    weight_decay: Annotated[float | None, Field(ge=0, le=10), NOT_IDENTITY] = None
    """How hard the optimiser pulls weights towards zero. By default the recipe's."""

    def applied_to(self, recipe: Recipe) -> Recipe:
        given = self.model_dump(include=set(RecipeSettings.model_fields), exclude_none=True, by_alias=True)
        return replace(recipe, **given)


class ModelSettings(RecipeSettings):
    panel = "Model"

    model: Model = "small"
    """small, resnet18, resnet32, wrn-40-2, wrn-28-10 or a timm name. From Python, also a function that builds one."""
    width: Few | None = None
    """Channels of the first stage of faa's own networks. By default the published number."""
    pretrained: bool = False
    """Fine-tune timm's ImageNet weights: those of resnet18, unless --model names another."""
    weights: Annotated[Location, AfterValidator(_check_file)] = None
    """Fine-tune the timm weights in this file, with no download."""
    seed: Seed = 0
    """Seeds the weights and every random draw. By default 0."""
    device: Device = "auto"
    """auto, cpu, cuda, cuda:N or mps."""

    @property
    def network(self) -> "Network":
        from faa.models.registry import look_up

        pretrained = self.pretrained or self.weights is not None
        return look_up("resnet18" if pretrained and "model" not in self.model_fields_set else self.model, pretrained)

    def recipe(self, images: int) -> Recipe:
        return self.applied_to(RECIPES[self.network.recipe](images, self.applied_to))

    @model_validator(mode="after")
    def _fit_the_network(self) -> Self:
        if self.network.width is None and self.width:
            raise ValueError("--width applies to faa's own networks, and not to timm's, pretrained ones or yours.")
        return self


@dataclass(frozen=True, kw_only=True)
class TrainingPreset:
    defaults: Mapping[str, Any] = field(default_factory=dict)
    recipe: Recipe | None = None  # in place of the network's
    dial_fits_the_classes: bool = True
    film: Literal["head", "blocks"] = "head"
    reference_augmentation: bool = False  # where no policy is given


TRAINING_PRESETS = {
    "default": TrainingPreset(),
    # statsu1990/yoto_class_balanced_loss
    "paper": TrainingPreset(
        defaults={"loss": "weights", "hold_out": 0, "views": 1},
        recipe=REFERENCE,
        dial_fits_the_classes=False,
        film="blocks",
        reference_augmentation=True,
    ),
}


class TrainingSettings(ModelSettings):
    panel = "Class balance"
    presets = TRAINING_PRESETS

    preset: Literal["default", "paper"] = "default"
    """paper: the YOTO reference's recipe, dial and augmentation."""
    model: Model = Field(default="resnet18", description=ModelSettings.model_fields["model"].description)
    yoto: bool = False
    """Train one model for every class-balance setting β."""
    beta: Annotated[float, Field(ge=0, le=1)] | None = None
    """Train for one β, from 0 (plain) to 1 (inverse class frequency)."""
    loss: LossForm = "offset"
    """How β acts."""
    metric: Metric = "balanced_accuracy"
    """What a YOTO model's β is chosen for."""
    hold_out: Annotated[float, Field(ge=0, le=0.5)] | None = None
    """The share to validate on, with no such split. By default 0, 0.1 for --metric or --retrain, 0.2 for --normal."""
    retrain: bool = False
    """After choosing β, train again, on the validation images too."""
    views: Annotated[int, Field(ge=1, le=8), NOT_IDENTITY] = 4
    """A prediction averages up to this many of the policy's flips and turns. 1 turns that off."""
    normal: Annotated[str | None, BeforeValidator(_as_name)] = None
    """The class that needs no attention, such as good parts. It gets a threshold, set on validation images."""
    catch: Annotated[float, AfterValidator(_check_share)] = 0.95
    """The share of the other classes' images that the threshold keeps from being called normal."""

    @property
    def share_held_out(self) -> float:
        if self.hold_out is not None:
            return self.hold_out
        if self.normal is not None:
            return 0.2
        return 0.1 if self._asks_for_a_choice else 0

    @property
    def _asks_for_a_choice(self) -> bool:
        return self.retrain or self.metric != "balanced_accuracy"

    @property
    def method(self) -> TrainingPreset:
        return TRAINING_PRESETS[self.preset]

    def recipe(self, images: int) -> Recipe:
        recipe = self.applied_to(self.method.recipe) if self.method.recipe else super().recipe(images)
        return recipe if self.loss == "offset" else replace(recipe, oversampling=0)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.yoto and self.beta is not None:
            raise ValueError("--yoto trains for every β and --beta for one. Pass only one of them.")
        if self.network.pretrained and self.method.recipe:
            raise ValueError(f"--preset {self.preset} trains from scratch. Drop it, or --pretrained.")
        if self._asks_for_a_choice and not self.yoto:
            raise ValueError("--metric and --retrain are about choosing β after training. Add --yoto.")
        if self.normal is None and self.catch != type(self).model_fields["catch"].default:
            raise ValueError("--catch is the share of images that aren't normal. Name the class that is, as --normal.")
        if self.normal is not None and self.retrain:
            raise ValueError("A threshold holds only for the model that it was set on. Drop --retrain, or --normal.")
        return self
