"""What a recall target's threshold finds and misses, and its false alarms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from faa.data.images import Indices, Mask
from faa.evaluation.calibration import positives
from faa.evaluation.intervals import Interval, mean_interval
from faa.recall import RecallTarget


@dataclass(frozen=True)
class Rate:
    count: int
    of: int
    share: float | None  # None if there is no such image
    interval: Interval

    @classmethod
    def among(cls, chosen: Mask, happened: Mask, clusters: Indices) -> Self:
        outcomes = happened[chosen]
        if not len(outcomes):
            return cls(0, 0, None, (0.0, 1.0))
        count = int(outcomes.sum())
        return cls(count, len(outcomes), count / len(outcomes), mean_interval(outcomes, clusters[chosen]))

    def __str__(self) -> str:
        if self.share is None:
            return "unmeasured"
        low, high = self.interval
        return f"{self.count:,} of {self.of:,} ({self.share:.1%}; 95% interval {low:.1%} to {high:.1%})"


@dataclass(frozen=True)
class Alarms:
    """A recall target's outcomes. An alarm is a prediction of its class or, with a normal class, of any other."""

    target: RecallTarget
    normal: str | None
    recall: Rate
    precision: Rate
    missed: Rate  # of the positive images, those with no alarm
    false_alarms: Rate  # of the other images, those with one

    @classmethod
    def from_predictions(
        cls, labels: Indices, predictions: Indices, clusters: Indices, classes: Sequence[str], target: RecallTarget
    ) -> Self:
        positive = positives(labels, classes, target)
        alarm = positives(predictions, classes, target)
        return cls(
            target=target,
            normal=target.label if target.is_normal else None,
            recall=Rate.among(positive, alarm, clusters),
            precision=Rate.among(alarm, positive, clusters),
            missed=Rate.among(positive, ~alarm, clusters),
            false_alarms=Rate.among(~positive, alarm, clusters),
        )

    def describe(self) -> list[str]:
        missed = [] if self.normal is None else [f"Missed, and called {self.normal}: {self.missed}."]
        return [
            f"Recall of {self.target.positives}, with a target of {self.target.share:.1%}: {self.recall}.",
            f"Precision: {self.precision}.",
            *missed,
            f"False alarms: {self.false_alarms}.",
        ]
