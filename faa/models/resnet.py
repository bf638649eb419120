"""ResNet18 for small images, with or without FiLM."""

from torch import Tensor, nn

from faa.models.film import Film, Modulation
from faa.models.projection import Projection


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, film: bool) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs, affine=not film)  # FiLM takes the place of its scale and shift
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(Projection(inputs, outputs, stride), nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor, modulation: Modulation | None) -> Tensor:
        h = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        if modulation is not None:
            h = h * modulation.scale + modulation.shift
        return (h + self.downsample(x)).relu_()


class ResNet18(nn.Module):
    """With a 3×3 stem and no max-pool. `width` is the first stage's channels."""

    def __init__(self, channels: int, classes: int, width: int = 64, film: bool = False) -> None:
        super().__init__()
        widths = [width * factor for factor in (1, 1, 2, 2, 4, 4, 8, 8)]
        self.stem = nn.Sequential(nn.Conv2d(channels, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU(True))
        self.blocks = nn.ModuleList(
            _Block(inputs, outputs, outputs // inputs, film)
            for inputs, outputs in zip([width, *widths], widths, strict=False)
        )
        self.fc = nn.Linear(widths[-1], classes)
        self.film = Film(widths) if film else None

    def forward(self, images: Tensor, condition: Tensor | None = None) -> Tensor:
        x = self.stem(images)
        modulations = [None] * len(self.blocks) if self.film is None else self.film(condition)
        for block, modulation in zip(self.blocks, modulations, strict=True):
            x = block(x, modulation)
        return self.fc(x.mean((2, 3)))
