"""All that it takes to build one classifier."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch

from faa.devices import has_fast_bfloat16
from faa.models.beta_range import BetaRange
from faa.models.block_film import BlockFilm
from faa.models.classifier import WEIGHTS, Classifier
from faa.models.head_film import HeadFilm
from faa.models.registry import ModelBuilder, Network, Pooling, Shape, look_up
from faa.models.timm_networks import licence_of

Film = Literal["head", "blocks"]  # where β enters the network


def stem_stride(image_size: int) -> int:
    """Return the stride that brings larger images down to the 32 px or so that our networks are made for."""
    return 1 if image_size <= 48 else 2 if image_size <= 96 else 4


@dataclass(frozen=True, kw_only=True)
class Architecture:
    model: str | ModelBuilder
    classes: int
    channels: int
    image_size: int
    width: int | None = None
    stride: int = 1  # of the stem, in our own networks
    beta_range: BetaRange | None = None
    film: Film = "head"
    pooling: Pooling = "average"
    pretrained: bool = False
    weights: Path | None = None  # a file of pretrained weights that timm needn't download, or an earlier run's folder

    @property
    def network(self) -> Network:
        return look_up(self.model, self.pretrained)

    @property
    def licence(self) -> str | None:
        """The licence of the pretrained weights, unless they come from a user's file."""
        return licence_of(self.model) if self.pretrained and isinstance(self.model, str) and not self.weights else None

    @property
    def earlier_run(self) -> Path | None:
        return self.weights if self.weights and self.weights.is_dir() else None

    def weights_hash(self) -> str | None:
        file = self.earlier_run / WEIGHTS if self.earlier_run else self.weights
        return f"sha256-{hashlib.sha256(file.read_bytes()).hexdigest()[:16]}" if file else None

    def pretrained_identity(self) -> str | None:
        """All that decides the features of an image before any training, if that is known."""
        is_known = self.pretrained and isinstance(self.model, str)
        return f"{self.model} {self.pooling} {self.weights_hash()}" if is_known else None

    def uses_bfloat16(self, device: torch.device) -> bool:
        smallest = self.network.bfloat16_from
        return smallest is not None and self.image_size >= smallest and has_fast_bfloat16(device)

    def build(self, *, to_train: bool = False) -> Classifier:
        """Build the classifier. Only one `to_train` loads pretrained weights, since any other gets a run's."""
        pretrained = to_train and self.pretrained and not self.earlier_run
        shape = Shape(
            classes=self.classes,
            channels=self.channels,
            image_size=self.image_size,
            width=self.width or self.network.width or 0,
            stride=self.stride,
            film_in_blocks=self.beta_range is not None and self.film == "blocks",
            max_pooling=self.pooling == "max",
            pretrained=pretrained,
            weights=self.weights,
        )
        network = self.network.build(shape)
        film = None
        if self.beta_range:
            film = BlockFilm(network) if self.film == "blocks" else HeadFilm(network, self.classes)
        model = Classifier(network, self.channels, self.classes, self.beta_range, film)
        if pretrained:
            config: Any = network.pretrained_cfg
            for buffer, values in ((model.mean, config["mean"]), (model.std, config["std"])):
                buffer.copy_(torch.tensor(values).view(self.channels, -1, 1).mean(1, keepdim=True))
        return model
