"""Missed images against false alarms, where one class is normal and every other is worth an alarm."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from faa.data.images import Images, Indices


@dataclass(frozen=True)
class Rate:
    count: int
    of: int
    share: float | None  # None if there is no such image
    interval: tuple[float, float]  # 95%, by Clopper and Pearson

    @classmethod
    def among(cls, images: Images, happened: np.ndarray) -> Self:
        """Near-duplicates and the images of a group tend to fail together, so a cluster counts as one trial."""
        count = int(happened.sum())
        if not len(images):
            return cls(0, 0, None, (0.0, 1.0))
        share = count / len(images)
        trials = len(images) if images.clusters is None else len(np.unique(images.clusters))
        events = share * trials
        low = scipy.stats.beta.ppf(0.025, events, trials - events + 1) if share > 0 else 0
        high = scipy.stats.beta.ppf(0.975, events + 1, trials - events) if share < 1 else 1
        return cls(count, len(images), share, (float(low), float(high)))

    def __str__(self) -> str:
        if self.share is None:
            return "unmeasured"
        low, high = self.interval
        return f"{self.count:,} of {self.of:,} ({self.share:.1%}; 95% interval {low:.1%} to {high:.1%})"


@dataclass(frozen=True)
class Alarms:
    normal: str
    missed: Rate  # of the other classes' images, those called normal
    false_alarms: Rate  # of the normal images, those called anything else

    @classmethod
    def of(cls, images: Images, predictions: Indices, classes: list[str], normal: str) -> Self:
        is_normal = images.labels == classes.index(normal)
        called_normal = predictions == classes.index(normal)
        missed = Rate.among(images[~is_normal], called_normal[~is_normal])
        return cls(normal, missed, Rate.among(images[is_normal], ~called_normal[is_normal]))

    def in_words(self) -> list[str]:
        return [
            f"All figures include the threshold for {self.normal}.",
            f"Missed, and called {self.normal}: {self.missed}.",
            f"False alarms: {self.false_alarms}.",
        ]
