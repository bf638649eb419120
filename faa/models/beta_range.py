"""The range of β that a YOTO model is trained for."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

GRID_POINTS = 9  # the values of β at which a model is scored


@dataclass(frozen=True, kw_only=True)
class BetaRange:
    """A range of β, with its ends as 1 − β since β itself rounds to 1 in float32. The defaults are the reference's."""

    widest: float = 0.1
    narrowest: float = 1e-5

    @classmethod
    def spanning(cls, fewest: int, most: int) -> Self:
        """The range over which class weights change, for classes of `fewest` to `most` images.

        The effective number of a class of n is about min(n, 1 / (1 − β)). So at 1 − β = 3 / fewest all classes weigh
        about the same, and at 0.2 / most their weights are about inverse frequency.
        """
        return cls(widest=min(_rounded(3 / fewest), 1), narrowest=_rounded(0.2 / most))

    def nearest(self, beta: float) -> float:
        """Clamp `beta` to the range."""
        return min(max(beta, round(1 - self.widest, 12)), round(1 - self.narrowest, 12))

    def condition(self, gap: Tensor) -> Tensor:
        """Scale log(1 − β) to [−1, 1], clamped at the ends of the range."""
        low = math.log(self.narrowest)
        high = math.log(self.widest)
        return (2 * (gap.log() - low) / (high - low) - 1).float().clamp(-1, 1)

    def gap(self, position: Tensor) -> Tensor:
        """1 − β at positions from 0 (the smallest β) to 1 (the largest), evenly spaced in its logarithm."""
        return self.widest * (self.narrowest / self.widest) ** position.double()

    def grid(self, count: int = GRID_POINTS) -> list[float]:
        """Return the β grid: values from end to end, rounded so that people can type them."""
        return sorted({round(1 - _rounded(gap), 12) for gap in self.gap(torch.linspace(0, 1, count)).tolist()})


def _rounded(value: float) -> float:
    """Round to one significant digit."""
    return float(f"{value:.0e}")
