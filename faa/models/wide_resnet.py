"""Wide-ResNet (Zagoruyko and Komodakis, 2016), the Fast AutoAugment paper's fold model."""

from torch import Tensor, nn

from faa.models.projection import Projection


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(inputs)
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.project = Projection(inputs, outputs, stride) if inputs != outputs else None

    def forward(self, x: Tensor) -> Tensor:
        active = self.bn1(x).relu_()
        shortcut = x if self.project is None else self.project(active)
        return self.conv2(self.bn2(self.conv1(active)).relu_()) + shortcut


class WideResNet(nn.Sequential):
    """`width` is the first stage's channels: 16 times the widening factor in the network's name."""

    def __init__(self, channels: int, classes: int, width: int, stride: int, depth: int) -> None:
        blocks = []
        inputs = 16
        for stage in range(3):
            for index in range((depth - 4) // 6):
                blocks.append(_Block(inputs, width * 2**stage, stride=2 if stage and not index else 1))
                inputs = width * 2**stage
        super().__init__(
            nn.Conv2d(channels, 16, 2 * stride + 1, stride, stride, bias=False),
            *blocks,
            nn.BatchNorm2d(inputs),
            nn.ReLU(inplace=True),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(inputs, classes),
        )
