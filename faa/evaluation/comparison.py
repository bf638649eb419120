"""A policy against its rivals, on paired seeds."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from faa.augment.baselines import Augmentation
from faa.data.images import Indices
from faa.data.loading import Data

_ALPHA = 0.05


def chance_upper_bound(labels: Indices) -> float:
    """Return the 97.5% upper bound on the balanced accuracy of random guessing."""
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
    interval: tuple[float, float] | None = None  # of the gain, 95% for all rivals together; one seed gives none
    verdict: str | None = None


def compared(policy: list[float], rivals: dict[str, list[float]], test_labels: Indices) -> list[Arm]:
    """Return the policy's arm, and then its rivals'. Models that stay at chance get no verdict."""
    gains = {name: np.subtract(policy, scores) for name, scores in rivals.items()}
    counts = np.unique(test_labels, return_counts=True)[1]
    margins = _holm_margins(gains, least=1 / (len(counts) * counts.min())) if len(policy) > 1 else {}
    arms = [Arm("policy", policy, float(np.mean(policy)))]
    for name, scores in rivals.items():
        gain = float(gains[name].mean())
        margin = margins.get(name)
        verdict = "no measurable gain"
        if max(np.mean(scores), np.mean(policy)) < chance_upper_bound(test_labels):
            verdict = "no verdict: both are at chance"
        elif margin and abs(gain) > margin:
            verdict = "policy is better" if gain > 0 else "policy is worse"
        interval = (gain - margin, gain + margin) if margin else None
        arms.append(Arm(name, scores, float(np.mean(scores)), gain, interval, verdict))
    return arms


def _holm_margins(gains: dict[str, np.ndarray], least: float) -> dict[str, float]:
    """Return Student intervals' half-widths at Holm's levels, so that equal arms get a verdict in at most 5% of runs.

    `least` is what one test image can change. Gains that happen to be equal don't make a finer interval.
    """
    student = scipy.stats.t(len(next(iter(gains.values()))) - 1)
    errors = {name: max(scipy.stats.sem(each), least / student.ppf(1 - _ALPHA / 2)) for name, each in gains.items()}
    margins = {}
    undecided = len(gains)
    for name in sorted(gains, key=lambda name: -abs(gains[name].mean()) / errors[name]):
        margins[name] = float(student.ppf(1 - _ALPHA / 2 / undecided) * errors[name]) + 1e-9
        undecided -= abs(gains[name].mean()) > margins[name]
    return margins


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
