"""A plain CNN for fold models and quick comparisons, shaped for accuracy per second on one CPU core."""

from torch import nn


def _layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, pool: bool = False) -> list[nn.Module]:
    # Pooling before BatchNorm leaves it a quarter of the work.
    pooling = [nn.MaxPool2d(2, ceil_mode=True)] if pool else []
    return [nn.Conv2d(inputs, outputs, kernel, stride, 1, bias=False), *pooling, nn.BatchNorm2d(outputs), nn.ReLU(True)]


class SmallCNN(nn.Sequential):
    """Five convolutions; `width` is the second one's channels."""

    def __init__(self, channels: int, classes: int, width: int, stride: int, image_size: int) -> None:
        stem = max(width // 2, 1)
        super().__init__(
            *(_layer(channels, stem, 4 * stride, 2 * stride) if image_size >= 24 else _layer(channels, stem)),
            *_layer(stem, width, pool=True),
            *_layer(width, 2 * width, pool=True),
            *_layer(2 * width, 3 * width),
            *_layer(3 * width, 3 * width),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(3 * width, classes),
        )
