"""Settings and data, resolved into a network and a recipe."""

import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch

from faa.data.decode.decoding import Decoding, Sides
from faa.data.loading import THUMBNAILS, Data
from faa.data.settings import Task
from faa.devices import enough_memory, has_fast_bfloat16
from faa.errors import InputError, RunError
from faa.models.architecture import Architecture, Film, stem_stride
from faa.models.beta_range import BetaRange
from faa.models.registry import Network
from faa.models.trained import Trained
from faa.runs.models import architecture_of
from faa.training.recipes import Recipe
from faa.training.settings import ModelSettings

_DENSE_SIDE = 128
_CPU_FLOPS = 4.2e9  # for an image; ResNet18 takes 3.6e9 at 224 px


def proxy_sides(settings: ModelSettings, task: Task = "classes") -> Sides:
    """The image sizes of a search: thumbnails, or the smallest that pretrained weights work at.

    A user's classifier may take no other size than its own. A network for masks or boxes takes any.
    """
    smallest, largest = settings.network.image_sizes
    if isinstance(settings.model, Trained):
        return Sides(smallest, _DENSE_SIDE if task == "dense" else largest)
    return Sides(smallest, smallest, settings.network.patch) if settings.network.pretrained else THUMBNAILS


def training_sides(network: Network, device: torch.device) -> Sides:
    """Return a training's image sizes. On a CPU, a costly pretrained network gets smaller ones."""
    smallest, largest = network.image_sizes
    if network.pretrained and isinstance(network.name, str) and device.type == "cpu" and smallest < largest:
        allowed = _CPU_FLOPS * (3 if has_fast_bfloat16(device) else 1)
        affordable = int(largest * (allowed / _flops(network, largest)) ** 0.5)
        largest = max(smallest, min(affordable - affordable % 16, largest))
    return Sides(smallest, largest, network.patch)


def _flops(network: Network, side: int) -> int:
    from torch.utils.flop_counter import FlopCounterMode  # which loads Triton

    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        model = Architecture(model=network.name, pretrained=True, classes=2, channels=3, image_size=side).build()
        model.eval().network(torch.empty(1, 3, side, side))
    return counter.get_total_flops()


def architecture_for(
    settings: ModelSettings,
    classes: Sequence[str],
    decoding: Decoding,
    beta_range: BetaRange | None = None,
    film: Film = "head",
) -> Architecture:
    network = settings.network
    return Architecture(
        model=network.name,
        width=settings.width,
        stride=stem_stride(decoding.side),
        classes=len(classes),
        channels=decoding.channels,
        image_size=decoding.side,
        beta_range=beta_range,
        film=film,
        pooling=network.pooling,
        pretrained=network.pretrained,
        weights=Path(settings.weights) if settings.weights else None,
    )


@dataclass(frozen=True)
class Plan:
    architecture: Architecture
    recipe: Recipe
    decoding: Decoding
    licence: str | None = None  # of the pretrained weights

    @classmethod
    def from_settings(
        cls, settings: ModelSettings, data: Data, beta_range: BetaRange | None = None, film: Film = "head"
    ) -> Self:
        architecture = architecture_for(settings, data.classes, data.decoding, beta_range, film)
        licence = architecture.licence
        if earlier := settings.earlier_run:
            stored = architecture_of(earlier, settings.model if callable(settings.model) else None)
            architecture = replace(architecture, width=stored.width, stride=stored.stride, pooling=stored.pooling)
            licence = earlier.licence
        if (beta_range or not settings.network.static) and not isinstance(settings.model, Trained):
            _try_out(architecture)
        return cls(architecture, settings.recipe(len(data.train)), data.decoding, licence)

    def record(self) -> dict[str, Any]:
        architecture = self.architecture
        fields = dict(vars(architecture))
        beta_range = fields.pop("beta_range")
        fields["dial"] = beta_range and asdict(beta_range)  # its released key
        if callable(architecture.model):
            # We can't see whether a user's function has changed, so work done with one is never reused.
            fields["model"] = f"custom-{secrets.token_hex(4)}"
        fields["weights"] = architecture.weights_hash()
        record = {"architecture": fields, "recipe": asdict(self.recipe), "decoding": asdict(self.decoding)}
        return record | {"licence": self.licence}


def _try_out(architecture: Architecture) -> None:
    """Fail before any work if a network can't be built, has no place for FiLM, or doesn't fit the images."""
    side = architecture.image_size
    with torch.random.fork_rng([]), torch.no_grad():
        model = architecture.build(to_train=True).cpu().eval()
        if callable(architecture.model) and architecture.model(architecture.classes) is model.network:
            raise InputError(
                "The function given as model returns the same network every time. Have it build a new one."
            )
        try:
            with enough_memory():
                images = torch.zeros(2, architecture.channels, side, side)
                shape = model.raw_logits(images, [0, 1], ["Original"]).shape[1:]
        except RunError:
            raise
        except (RuntimeError, AssertionError, AttributeError, IndexError) as error:
            raise InputError(
                f"The network fails on images of {side} px with {architecture.channels} channel(s): {error}"
            ) from error
    if shape != (2, architecture.classes):
        raise InputError(f"For 2 images of {architecture.classes} classes, the network gives {tuple(shape)} logits.")
