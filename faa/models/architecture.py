"""Building a classifier by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from faa.devices import has_fast_bfloat16
from faa.errors import InputError
from faa.models.classifier import Classifier
from faa.models.dial import Dial
from faa.models.film import film_sites
from faa.models.library import timm_network
from faa.models.resnet import resnet18, resnet32
from faa.models.small import SmallCNN
from faa.models.wide_resnet import WideResNet

MODELS = ("small", "resnet18", "resnet32", "wrn-40-2", "wrn-28-10")  # our own; any other name is timm's
ModelBuilder = Callable[[int], nn.Module]  # from the number of classes to an untrained network


def stem_stride(image_size: int) -> int:
    """Our networks are made for about 32 px, so their first layer brings larger images down to that."""
    return 1 if image_size <= 48 else 2 if image_size <= 96 else 4


@dataclass(frozen=True, kw_only=True)
class Architecture:
    model: str | ModelBuilder
    classes: int
    channels: int
    image_size: int
    width: int | None = None
    stride: int = 1  # of the stem, in our own networks
    dial: Dial | None = None
    pretrained: bool = False
    weights: Path | None = None  # where the pretrained weights are, unless timm downloads them

    def uses_bfloat16(self, device: torch.device) -> bool:
        """A user's network may not bear it. Nor do tiny feature maps: oneDNN then leaves garbage in a 3×3 gradient."""
        bearable = isinstance(self.model, str) and self.image_size >= (24 if self.model in MODELS else 64)
        return bearable and has_fast_bfloat16(device)

    def build(self, *, to_train: bool = False) -> Classifier:
        """Only a model `to_train` needs its pretrained weights. Any other is about to be given stored ones."""
        pretrained = to_train and self.pretrained
        if callable(self.model):
            network = self.model(self.classes)  # not made channels-last: it may `view` its feature maps
        elif self.model in MODELS:
            network = self._ours(self.model).to(memory_format=torch.channels_last)  # nearly twice as fast on a CPU
        else:
            network = timm_network(self.model, self.channels, self.classes, self.image_size, pretrained, self.weights)
            network = network.to(memory_format=torch.channels_last)
        if self.dial and not film_sites(network):
            raise InputError(
                "--yoto puts FiLM into a ResNet's blocks, and this network has none. Use a ResNet, or a fixed --beta."
            )
        model = Classifier(network, self.channels, self.dial)
        if pretrained:
            config: Any = network.pretrained_cfg
            for buffer, values in ((model.mean, config["mean"]), (model.std, config["std"])):
                buffer.copy_(torch.tensor(values).view(self.channels, -1, 1).mean(1, keepdim=True))
        return model

    def _ours(self, name: str) -> nn.Module:
        builders: dict[str, tuple[Callable[..., nn.Module], int]] = {
            "small": (partial(SmallCNN, image_size=self.image_size), 32),
            "resnet18": (resnet18, 64),
            "resnet32": (resnet32, 16),
            "wrn-40-2": (partial(WideResNet, depth=40), 32),
            "wrn-28-10": (partial(WideResNet, depth=28), 160),
        }
        build, width = builders[name]
        network = build(self.channels, self.classes, self.width or width, self.stride)
        if self.dial:
            for site, norm in film_sites(network).items():  # FiLM takes the place of their own scale and shift
                network.set_submodule(site, nn.BatchNorm2d(norm.num_features, affine=False))
        return network
