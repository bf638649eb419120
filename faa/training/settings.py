"""What a training can be told."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from faa.augment.policy import Excluded
from faa.training.choice import Metric
from faa.training.loss import LossForm
from faa.training.plan import ModelSettings

Share = Annotated[float, Field(ge=0, le=0.5)]

# Where statsu1990/yoto_class_balanced_loss differs from our defaults, beside its recipe, dial and augmentation.
PAPER_PRESET = {"loss": "weights", "hold_out": 0}


class TrainSettings(ModelSettings):
    preset: Literal["default", "paper"] = "default"
    yoto: bool = False
    beta: Annotated[float, Field(ge=0, le=1)] | None = None
    loss: LossForm = "offset"
    metric: Metric = "balanced_accuracy"
    hold_out: Share = 0.1
    retrain: bool = False
    exclude: Excluded = ()

    @property
    def paper(self) -> bool:
        return self.preset == "paper"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.yoto and self.beta is not None:
            raise ValueError("--yoto trains for every β and --beta for one. Pass only one of them.")
        if self.yoto and self.model == "small":
            raise ValueError("--yoto puts FiLM into a ResNet's blocks, and --model small has none.")
        if not self.yoto and (self.retrain or self.hold_out not in (0, 0.1) or self.metric != "balanced_accuracy"):
            raise ValueError("--metric, --hold-out and --retrain are about choosing β after training. Add --yoto.")
        return self
