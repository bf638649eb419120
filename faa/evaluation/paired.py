"""Two trained models on the same test images."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from faa.data.images import Indices, Mask
from faa.evaluation.intervals import Interval, balancing_weights, mean_interval


@dataclass(frozen=True)
class Difference:
    """A figure of both runs, in fractions. `difference` is the second's less the first's, with its 95% `interval`."""

    first: float
    second: float
    difference: float
    interval: Interval

    @classmethod
    def between(cls, first: Mask, second: Mask, clusters: Indices, labels: Indices | None = None) -> Self:
        """Compare two masks of correct predictions. With `labels`, all classes weigh the same."""
        weights = None if labels is None else balancing_weights(labels)
        before, after = (float(np.average(right, weights=weights)) for right in (first, second))
        low, high = mean_interval((1 + second.astype(int) - first) / 2, clusters, weights)
        return cls(before, after, after - before, (2 * low - 1, 2 * high - 1))


@dataclass(frozen=True)
class RunComparison:
    """What `compare_runs` returns. `recall` has a `Difference` for each class."""

    runs: list[str]
    images: int
    balanced_accuracy: Difference
    accuracy: Difference
    recall: dict[str, Difference]

    @classmethod
    def from_outcomes(
        cls, runs: list[str], first: Mask, second: Mask, labels: Indices, clusters: Indices, classes: Sequence[str]
    ) -> Self:
        def among(chosen: Mask) -> Difference:
            return Difference.between(first[chosen], second[chosen], clusters[chosen])

        return cls(
            runs=runs,
            images=len(labels),
            balanced_accuracy=Difference.between(first, second, clusters, labels),
            accuracy=Difference.between(first, second, clusters),
            recall={classes[label]: among(labels == label) for label in np.unique(labels)},
        )

    @property
    def better(self) -> str | None:
        """The run with the higher balanced accuracy, if the interval shows one."""
        low, high = self.balanced_accuracy.interval
        return self.runs[1] if low > 0 else self.runs[0] if high < 0 else None

    def describe(self) -> list[str]:
        verdict = f"{self.better} is better" if self.better else "These test images can't tell the runs apart"
        return [
            f"First: {self.runs[0]}. Second: {self.runs[1]}.",
            f"{verdict} in balanced accuracy. That is for these two models: another --seed would give others.",
        ]

    def record(self) -> dict[str, Any]:
        return asdict(self) | {"better": self.better}
