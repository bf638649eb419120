"""ResNets for small images (He et al., 2016): a 3×3 stem, unless it has a stride, and no max-pool."""

from collections.abc import Callable, Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from faa.models.projection import Projection

Shortcut = Callable[[int, int], nn.Module]  # halves the image, and goes from one number of channels to another


def _projected(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(Projection(inputs, outputs, stride=2), nn.BatchNorm2d(outputs))


class _Padded(nn.Module):
    """He et al.'s option A: the new channels are zeros."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.new = outputs - inputs

    def forward(self, x: Tensor) -> Tensor:
        return F.pad(F.avg_pool2d(x, 1, 2), (0, 0, 0, 0, self.new // 2, self.new - self.new // 2))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, shortcut: Shortcut) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, outputs // inputs, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = shortcut(inputs, outputs) if outputs > inputs else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())).add_(self.downsample(x)).relu_()


class ResNet(nn.Module):
    """`widths` are the channels of each block. Where they double, the image is halved."""

    def __init__(self, channels: int, classes: int, widths: Sequence[int], shortcut: Shortcut, stride: int) -> None:
        super().__init__()
        first = widths[0]
        stem = nn.Conv2d(channels, first, 2 * stride + 1, stride, stride, bias=False)
        self.stem = nn.Sequential(stem, nn.BatchNorm2d(first), nn.ReLU(True))
        self.blocks = nn.Sequential(
            *(_Block(inputs, outputs, shortcut) for inputs, outputs in zip([first, *widths], widths, strict=False))
        )
        self.fc = nn.Linear(widths[-1], classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.fc(F.adaptive_avg_pool2d(self.blocks(self.stem(images)), 1).flatten(1))


def resnet18(channels: int, classes: int, width: int, stride: int) -> ResNet:
    return ResNet(channels, classes, [width * 2**stage for stage in range(4) for _ in range(2)], _projected, stride)


def resnet32(channels: int, classes: int, width: int, stride: int) -> ResNet:
    return ResNet(channels, classes, [width * 2**stage for stage in range(3) for _ in range(5)], _Padded, stride)
