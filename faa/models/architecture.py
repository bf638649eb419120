"""Building a classifier by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

import torch
from torch import nn

from faa.errors import InputError
from faa.models.classifier import Classifier
from faa.models.dial import Dial
from faa.models.film import film_sites
from faa.models.resnet import resnet18, resnet32
from faa.models.small import SmallCNN
from faa.models.wide_resnet import WideResNet

ModelName = Literal["small", "resnet18", "resnet32", "wrn-40-2", "wrn-28-10"]
MODELS = get_args(ModelName)
ModelBuilder = Callable[[int], nn.Module]  # from the number of classes to an untrained network


@dataclass(frozen=True, kw_only=True)
class Architecture:
    model: ModelName | ModelBuilder
    classes: int
    channels: int
    image_size: int
    width: int | None = None
    dial: Dial | None = None

    def build(self) -> Classifier:
        network = self._ours(self.model) if isinstance(self.model, str) else self.model(self.classes)
        if self.dial and not film_sites(network):
            raise InputError(
                "--yoto puts FiLM into a ResNet's blocks, and this network has none. Use a ResNet, or --beta."
            )
        return Classifier(network, self.channels, self.dial)

    def _ours(self, name: str) -> nn.Module:
        builders: dict[str, tuple[Callable[..., nn.Module], int]] = {
            "small": (partial(SmallCNN, image_size=self.image_size), 32),
            "resnet18": (resnet18, 64),
            "resnet32": (resnet32, 16),
            "wrn-40-2": (partial(WideResNet, depth=40), 32),
            "wrn-28-10": (partial(WideResNet, depth=28), 160),
        }
        build, width = builders[name]
        network = build(self.channels, self.classes, self.width or width)
        if self.dial:
            for site, norm in film_sites(network).items():  # FiLM takes the place of their own scale and shift
                network.set_submodule(site, nn.BatchNorm2d(norm.num_features, affine=False))
        # Nearly twice as fast on a CPU. A user's network is left alone: it may `view` its feature maps.
        return network.to(memory_format=torch.channels_last)
