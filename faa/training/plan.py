"""Settings and data, resolved into a network and a recipe."""

import secrets
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from faa.data.loading import Data
from faa.models.architecture import MODELS, Architecture, ModelBuilder, ModelName
from faa.models.dial import Dial
from faa.settings import Count, Seed, Settings
from faa.training.recipes import Recipe


def _check_model(model: Any) -> Any:
    if not (model in MODELS or callable(model)) or hasattr(model, "state_dict"):
        raise ValueError(f"choose from {', '.join(MODELS)}; from Python, also a function that builds a new network")
    return model


class ModelSettings(Settings):
    model: Annotated[ModelName | ModelBuilder, BeforeValidator(_check_model)] = "small"
    width: Count | None = None
    epochs: Count | None = None
    seed: Seed = 0
    device: str = "auto"

    @model_validator(mode="after")
    def _width_needs_our_model(self) -> Self:
        if self.width and callable(self.model):
            raise ValueError("width applies to faa's own models. Set it in the function that builds yours.")
        return self


@dataclass(frozen=True)
class Plan:
    architecture: Architecture
    recipe: Recipe

    @classmethod
    def of(cls, settings: ModelSettings, data: Data, recipe: Recipe, dial: Dial | None = None) -> Self:
        architecture = Architecture(
            model=settings.model,
            width=settings.width,
            classes=len(data.classes),
            channels=data.train.pixels.shape[1],
            image_size=data.image_size,
            dial=dial,
        )
        return cls(architecture, recipe.lasting(settings.epochs))

    def record(self) -> dict[str, Any]:
        architecture = self.architecture
        fields = vars(architecture) | {"dial": architecture.dial and asdict(architecture.dial)}
        if callable(architecture.model):
            # We can't see whether a user's function has changed, so work done with one is never reused.
            fields["model"] = f"custom-{secrets.token_hex(4)}"
        return {"architecture": fields, "recipe": asdict(self.recipe)}
