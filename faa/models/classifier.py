"""A network together with its input scaling and its β dial, and how to build one by name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

import safetensors.torch
import torch
from torch import Tensor, nn

from faa.errors import InputError
from faa.models.resnet import ResNet18
from faa.models.small import SmallCNN
from faa.models.wide_resnet import WideResNet

ModelName = Literal["small", "resnet18", "wrn-40-2"]
MODELS = get_args(ModelName)
ModelBuilder = Callable[[int], nn.Module]  # from the number of classes to an untrained network


@dataclass(frozen=True, kw_only=True)
class Dial:
    """The range of β that a YOTO model is trained for, as 1 − β: β itself rounds to 1 in float32."""

    widest: float = 0.1
    narrowest: float = 1e-5

    def condition(self, gap: Tensor) -> Tensor:
        """Scale log(1 − β) to [−1, 1]."""
        low, high = torch.tensor([self.narrowest, self.widest], dtype=gap.dtype).log()
        return (2 * (gap.log() - low) / (high - low) - 1).float()

    def gap(self, position: Tensor) -> Tensor:
        """1 − β at positions from 0 (the smallest β) to 1 (the largest), evenly spaced in its logarithm."""
        return self.widest * (self.narrowest / self.widest) ** position.double()


class Classifier(nn.Module):
    """Maps float images (n, C, H, W) in [0, 1] to logits. A YOTO model also takes β: one value, or one per image."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, channels: int, dial: Dial | None = None) -> None:
        super().__init__()
        self.network = network
        self.dial = dial
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("std", torch.ones(channels, 1, 1))

    def forward(self, images: Tensor, beta: float | Tensor | None = None) -> Tensor:
        images = (images - self.mean) / self.std
        if self.dial is None:
            return self.network(images)
        if beta is None:
            raise InputError("A YOTO model needs a β: call it as model(images, beta=0.999).")
        gap = 1 - torch.as_tensor(beta, dtype=torch.float64, device="cpu")
        return self.network(images, self.dial.condition(gap).clamp(-1, 1).to(images.device))


def save_weights(model: nn.Module) -> bytes:
    """As safetensors, which unlike a pickle can't carry code."""
    return safetensors.torch.save(
        {name: value.cpu().clone(memory_format=torch.contiguous_format) for name, value in model.state_dict().items()}
    )


@dataclass(frozen=True, kw_only=True)
class Architecture:
    model: ModelName | ModelBuilder
    classes: int
    channels: int
    image_size: int
    width: int | None = None
    dial: Dial | None = None

    def build(self) -> Classifier:
        return Classifier(self._network(), self.channels, self.dial)

    def _network(self) -> nn.Module:
        if not isinstance(self.model, str):
            return self.model(self.classes)
        network: nn.Module
        match self.model:
            case "small":
                network = SmallCNN(self.channels, self.classes, self.width or 32, self.image_size)
            case "resnet18":
                network = ResNet18(self.channels, self.classes, self.width or 64, film=self.dial is not None)
            case "wrn-40-2":
                network = WideResNet(self.channels, self.classes, self.width or 32, depth=40)
        # Nearly twice as fast on a CPU. A user's network is left alone: it may `view` its feature maps.
        return network.to(memory_format=torch.channels_last)
