"""A policy against its rivals, on paired seeds."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import scipy

from faa.augment.baselines import Augmentation
from faa.data.images import Indices
from faa.data.loading import Data


def chance_ceiling(labels: Indices) -> float:
    """The balanced accuracy that guessing stays below on these test images, 39 times in 40."""
    _, counts = np.unique(labels, return_counts=True)
    chance = 1 / len(counts)
    deviation = np.sqrt(chance * (1 - chance) * (1 / counts).sum()) / len(counts)
    return min(float(chance + 1.96 * deviation), 1)


@dataclass(frozen=True)
class Arm:
    """Balanced test accuracy, in fractions. `gain` is the policy's over this arm, and None for the policy itself."""

    name: str
    by_seed: list[float]
    mean: float
    gain: float | None = None
    interval: tuple[float, float] | None = None  # 95%, of the gain; one seed gives none
    verdict: str | None = None

    @classmethod
    def against(cls, name: str, by_seed: list[float], policy: list[float], chance: float = 0) -> Self:
        """Models that stay below `chance` get no verdict."""
        gains = np.subtract(policy, by_seed)
        gain = float(gains.mean())
        interval = None
        verdict = "no measurable gain"
        if len(gains) > 1:
            margin = float(scipy.stats.t.ppf(0.975, len(gains) - 1) * scipy.stats.sem(gains))
            interval = (gain - margin, gain + margin)
            if abs(gain) > margin + 1e-9:
                verdict = "policy is better" if gain > 0 else "policy is worse"
        if max(np.mean(by_seed), np.mean(policy)) < chance:
            verdict = "no verdict: both are at chance"
        return cls(name, by_seed, float(np.mean(by_seed)), gain, interval, verdict)


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare_policy` returns: an `Arm` for the policy, and one for each rival."""

    arms: list[Arm]  # the policy, then its rivals
    seeds: list[int]
    file: Path
    data: Data
    augmentation: Augmentation  # the policy's

    def record(self) -> dict[str, Any]:
        return {"seeds": self.seeds, "arms": [vars(arm) for arm in self.arms]}

    def _repr_png_(self) -> bytes | None:
        plot = self.file.with_suffix(".png")
        return plot.read_bytes() if plot.exists() else None

    def __repr__(self) -> str:
        means = ", ".join(f"{arm.name}={arm.mean:.3f}" for arm in self.arms)
        return f"Comparison({means}, seeds={len(self.seeds)})"
