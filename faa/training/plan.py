"""Settings and data, resolved into a network and a recipe."""

import hashlib
import secrets
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Self

import torch
from pydantic import BeforeValidator, model_validator

from faa.data.decoding import Decoding
from faa.data.loading import Data
from faa.data.settings import DataSettings
from faa.errors import InputError
from faa.models.architecture import MODELS, Architecture, ModelBuilder, stem_stride
from faa.models.library import check_name
from faa.settings import Few, Length, Seed, Settings
from faa.training.recipes import Recipe


def _check_model(model: Any) -> Any:
    if isinstance(model, str):
        return model if model in MODELS else check_name(model)
    if not callable(model) or hasattr(model, "state_dict"):
        raise ValueError("give a network's name, or a function from the number of classes to a new network")
    return model


class ModelSettings(Settings):
    elsewhere = (*DataSettings.model_fields, "run", "progress")

    model: Annotated[str | ModelBuilder, BeforeValidator(_check_model)] = "small"
    width: Few | None = None
    epochs: Length | None = None
    seed: Seed = 0
    device: str = "auto"

    @model_validator(mode="after")
    def _width_needs_our_model(self) -> Self:
        if self.width and self.model not in MODELS:
            raise ValueError("--width applies to faa's own networks, and not to timm's, pretrained ones or yours.")
        return self


@dataclass(frozen=True)
class Plan:
    architecture: Architecture
    recipe: Recipe
    decoding: Decoding

    @classmethod
    def of(cls, settings: ModelSettings, data: Data, recipe: Recipe, **more: Any) -> Self:
        """`more` are further fields of the architecture."""
        architecture = Architecture(
            model=settings.model,
            width=settings.width,
            stride=stem_stride(data.image_size),
            classes=len(data.classes),
            channels=data.train.pixels.shape[1],
            image_size=data.image_size,
            **more,
        )
        if settings.model not in MODELS:
            _try_out(architecture)
        return cls(architecture, recipe.lasting(settings.epochs), data.decoding)

    def record(self) -> dict[str, Any]:
        architecture = self.architecture
        fields = vars(architecture) | {"dial": architecture.dial and asdict(architecture.dial)}
        if callable(architecture.model):
            # We can't see whether a user's function has changed, so work done with one is never reused.
            fields["model"] = f"custom-{secrets.token_hex(4)}"
        if architecture.weights:
            fields["weights"] = f"sha256-{hashlib.sha256(architecture.weights.read_bytes()).hexdigest()[:16]}"
        return {"architecture": fields, "recipe": asdict(self.recipe), "decoding": asdict(self.decoding)}


def _try_out(architecture: Architecture) -> None:
    """Fail before any work if someone else's network can't be built, or doesn't fit the images."""
    side = architecture.image_size
    with torch.random.fork_rng([]), torch.no_grad():
        model = architecture.build(to_train=True).cpu().eval()
        if callable(architecture.model) and architecture.model(architecture.classes) is model.network:
            raise InputError(
                "The function given as model returns the same network every time. Have it build a new one."
            )
        try:
            shape = model(torch.zeros(2, architecture.channels, side, side), 0.0).shape
        except (RuntimeError, AssertionError, AttributeError) as error:
            raise InputError(
                f"The network fails on images of {side} px with {architecture.channels} channel(s): {error}"
            ) from error
    if shape != (2, architecture.classes):
        raise InputError(f"For 2 images of {architecture.classes} classes, the network gives {tuple(shape)} logits.")
