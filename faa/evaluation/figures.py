"""All that is reported of one set of images at one β."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_softmax

from faa.data.images import Indices
from faa.evaluation.alarms import Alarms
from faa.evaluation.curves import area_under_roc
from faa.evaluation.intervals import Interval, in_percent
from faa.evaluation.logits import Logits
from faa.evaluation.metrics import Scores, confusion_matrix, score_with_intervals
from faa.recall import RecallTarget


@dataclass(frozen=True)
class Task:
    """What a model was asked to do."""

    classes: Sequence[str]
    train_counts: Indices
    target: RecallTarget | None = None


@dataclass(frozen=True)
class Figures:
    scores: Scores
    auc: list[float | None]
    macro_auc: float | None
    macro_auc_interval: Interval | None
    alarms: Alarms | None  # if the model has a recall target
    confusion: list[list[int]]  # true classes down, predicted ones across

    @classmethod
    def from_logits(cls, logits: Logits, beta: float, task: Task) -> Self:
        target = task.target
        labels = logits.labels
        clusters = logits.clusters
        predictions = logits.at(beta).argmax(1)
        areas = area_under_roc(labels, log_softmax(logits.at(beta).astype(float), axis=1), clusters)
        return cls(
            scores=score_with_intervals(labels, predictions, clusters, task.train_counts),
            auc=areas.by_class,
            macro_auc=areas.mean,
            macro_auc_interval=areas.interval,
            alarms=Alarms.from_predictions(labels, predictions, clusters, task.classes, target) if target else None,
            confusion=confusion_matrix(labels, predictions, len(task.classes)).tolist(),
        )

    def describe(self, kind: str) -> list[str]:
        """Return the headline figures as text. `kind` says what was scored, such as "test images"."""
        accuracy = in_percent(self.scores.balanced_accuracy, self.scores.intervals["balanced_accuracy"])
        alarms = [f"  {line}" for line in self.alarms.describe()] if self.alarms else []
        return [f"Balanced accuracy on {np.sum(self.confusion):,} {kind}: {accuracy}.", *alarms]
