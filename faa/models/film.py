"""FiLM conditioning for YOTO: from a condition in [-1, 1] to a scale and a shift for each channel of each block."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn


class Modulation(NamedTuple):
    scale: Tensor  # (n or 1, channels, 1, 1)
    shift: Tensor


def _hidden(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(0.1))


class _Conditioner(nn.Module):
    """An MLP of 1 → 64 → 256 with a head for each block. Its outputs start at zero."""

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.trunk = nn.Sequential(_hidden(1, 64), _hidden(64, 256))
        self.heads = nn.ModuleList()
        for count in channels:
            output = nn.Linear(2 * count, count)
            nn.init.zeros_(output.weight)
            nn.init.zeros_(output.bias)
            self.heads.append(nn.Sequential(_hidden(256, 2 * count), output))

    def forward(self, condition: Tensor) -> list[Tensor]:
        shared = self.trunk(condition.view(-1, 1))
        return [head(shared)[:, :, None, None] for head in self.heads]


class Film(nn.Module):
    """Starts as the identity, so that an untrained dial does no harm."""

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.scale = _Conditioner(channels)
        self.shift = _Conditioner(channels)

    def forward(self, condition: Tensor) -> list[Modulation]:
        pairs = zip(self.scale(condition), self.shift(condition), strict=True)
        return [Modulation(1 + scale, shift) for scale, shift in pairs]
