"""What a training can be told."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, FilePath, model_validator

from faa.augment.policy import Excluded
from faa.budget import Seconds
from faa.data.decoding import Sides
from faa.models.architecture import MODELS
from faa.models.library import RESNET18
from faa.training.choice import Metric
from faa.training.loss import LossForm
from faa.training.plan import ModelSettings
from faa.training.recipes import REFERENCE, Recipe, recipe_for

Share = Annotated[float, Field(ge=0, le=0.5)]

# Where statsu1990/yoto_class_balanced_loss differs from our defaults, beside its recipe, dial and augmentation.
PAPER_PRESET = {"loss": "weights", "hold_out": 0}


class TrainSettings(ModelSettings):
    preset: Literal["default", "paper"] = "default"
    pretrained: bool = False
    weights: FilePath | None = None
    yoto: bool = False
    beta: Annotated[float, Field(ge=0, le=1)] | None = None
    loss: LossForm = "offset"
    metric: Metric = "balanced_accuracy"
    hold_out: Share = 0.1
    retrain: bool = False
    time_budget: Seconds | None = None
    exclude: Excluded = ()

    @classmethod
    def of(cls, options: dict[str, Any]) -> Self:
        """Fill in what some flags imply for others."""
        values: dict[str, Any] = (
            {"model": "resnet18"} | (PAPER_PRESET if options.get("preset") == "paper" else {}) | options
        )
        if values.get("pretrained") or values.get("weights"):
            values |= {"pretrained": True, "model": RESNET18 if values["model"] == "resnet18" else values["model"]}
        return cls(**values)

    @property
    def sides(self) -> Sides:
        """ImageNet networks halve an image five times, and so need a larger one."""
        if callable(self.model):
            return Sides(1, 64)
        return Sides(1, 128) if self.model in MODELS else Sides(96, 224)

    @property
    def paper(self) -> bool:
        return self.preset == "paper"

    def recipe(self, images: int, epochs: int | None) -> Recipe:
        return (REFERENCE if self.paper else recipe_for(self.model, images, epochs, self.pretrained)).lasting(epochs)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.yoto and self.beta is not None:
            raise ValueError("--yoto trains for every β and --beta for one. Pass only one of them.")
        if self.pretrained and (self.model in MODELS or callable(self.model)):
            raise ValueError("--pretrained needs resnet18 or another of timm's networks as --model.")
        if self.pretrained and self.paper:
            raise ValueError("--preset paper trains from scratch. Drop it, or --pretrained.")
        if self.yoto and self.model == "small":
            raise ValueError("--yoto puts FiLM into a ResNet's blocks, and --model small has none.")
        if not self.yoto and (self.retrain or self.hold_out not in (0, 0.1) or self.metric != "balanced_accuracy"):
            raise ValueError("--metric, --hold-out and --retrain are about choosing β after training. Add --yoto.")
        return self
