"""The range of β that a YOTO model is trained for."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

STOPS = 9  # the values of β at which a model is scored


@dataclass(frozen=True, kw_only=True)
class Dial:
    """Its ends are given as 1 − β, since β itself rounds to 1 in float32. The defaults are the reference's."""

    widest: float = 0.1
    narrowest: float = 1e-5

    @classmethod
    def spanning(cls, fewest: int, most: int) -> Self:
        """The range over which class weights change, for classes of `fewest` to `most` images.

        The effective number of a class of n is about min(n, 1 / (1 − β)). So at 1 − β = 3 / fewest all classes weigh
        about the same, and at 0.2 / most their weights are about inverse frequency.
        """
        return cls(widest=min(_rounded(3 / fewest), 1), narrowest=_rounded(0.2 / most))

    @property
    def largest(self) -> float:
        return 1 - self.narrowest

    def nearest(self, beta: float) -> float:
        """The β that acts when `beta` is asked for."""
        return min(max(beta, round(1 - self.widest, 12)), round(self.largest, 12))

    def condition(self, gap: Tensor) -> Tensor:
        """Scale log(1 − β) to [−1, 1]. Beyond the dial, that is its nearer end."""
        low = math.log(self.narrowest)
        high = math.log(self.widest)
        return (2 * (gap.log() - low) / (high - low) - 1).float().clamp(-1, 1)

    def gap(self, position: Tensor) -> Tensor:
        """1 − β at positions from 0 (the smallest β) to 1 (the largest), evenly spaced in its logarithm."""
        return self.widest * (self.narrowest / self.widest) ** position.double()

    def stops(self, count: int = STOPS) -> list[float]:
        """Values of β from end to end, rounded so that people can type them."""
        return sorted({round(1 - _rounded(gap), 12) for gap in self.gap(torch.linspace(0, 1, count)).tolist()})


def _rounded(value: float) -> float:
    """To one significant digit."""
    return float(f"{value:.0e}")
