"""The figures that we report of predictions."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from faa.data.images import Indices, Mask
from faa.evaluation.intervals import Floats, Interval, balancing_weights, interval, mean_interval


def minor_classes(counts: Indices) -> np.ndarray:
    """Classes below the geometric middle of the class sizes, and at most two thirds of the largest."""
    return (counts < np.sqrt(counts.min() * counts.max())) & (1.5 * counts <= counts.max())


def confusion_matrix(labels: Indices, predictions: Indices, classes: int) -> Indices:
    """Count true classes in rows against predicted ones in columns."""
    return np.bincount(labels * classes + predictions, minlength=classes**2).reshape(classes, classes)


@dataclass(frozen=True)
class Scores:
    """Fractions. A class with no test image is unmeasured: its recall is None, and the means leave it out."""

    accuracy: float
    balanced_accuracy: float
    major_accuracy: float | None
    minor_accuracy: float | None
    macro_f1: float
    worst_recall: float
    recall: list[float | None]
    precision: list[float | None]  # None for a class that is never predicted
    intervals: dict[str, Any] = field(default_factory=dict)  # 95%, by the name of the figure


def score(labels: Indices, predictions: Indices, train_counts: Indices) -> Scores:
    confusion = confusion_matrix(labels, predictions, len(train_counts))
    right = confusion.diagonal()
    support = confusion.sum(1)
    predicted = confusion.sum(0)
    recall = right / support.clip(min=1)
    f1 = 2 * right / (support + predicted).clip(min=1)
    measured = support > 0
    minor = minor_classes(train_counts)

    def mean_recall(group: np.ndarray) -> float | None:
        return float(recall[group & measured].mean()) if (group & measured).any() else None

    return Scores(
        accuracy=float((labels == predictions).mean()),
        balanced_accuracy=float(recall[measured].mean()),
        major_accuracy=mean_recall(~minor),
        minor_accuracy=mean_recall(minor),
        macro_f1=float(f1[measured].mean()),
        worst_recall=float(recall[measured].min()),
        recall=[float(value) if seen else None for value, seen in zip(recall, measured, strict=True)],
        precision=[float(hits / total) if total else None for hits, total in zip(right, predicted, strict=True)],
    )


def score_with_intervals(labels: Indices, predictions: Indices, clusters: Indices, train_counts: Indices) -> Scores:
    scores = score(labels, predictions, train_counts)
    right = labels == predictions
    classes = range(len(train_counts))
    minor = minor_classes(train_counts)[labels]

    def of_share(chosen: Mask) -> Interval | None:
        return mean_interval(right[chosen], clusters[chosen]) if chosen.any() else None

    def of_mean_recall(chosen: Mask) -> Interval | None:
        weights = balancing_weights(labels[chosen])
        return mean_interval(right[chosen], clusters[chosen], weights) if chosen.any() else None

    weights = balancing_weights(labels)
    intervals = {
        "accuracy": mean_interval(right, clusters),
        "balanced_accuracy": mean_interval(right, clusters, weights),
        "major_accuracy": of_mean_recall(~minor),
        "minor_accuracy": of_mean_recall(minor),
        "macro_f1": interval(scores.macro_f1, _f1_influence(labels, predictions, len(classes)), weights, clusters),
        "recall": [of_share(labels == label) for label in classes],
        "precision": [of_share(predictions == label) for label in classes],
    }
    return replace(scores, intervals=intervals)


def _f1_influence(labels: Indices, predictions: Indices, classes: int) -> Floats:
    """The derivative of macro F1 by each image's weight. An image counts for its label and for its prediction.

    As in balanced accuracy, the spread between classes counts too: a tiny class shows little of its own.
    """
    confusion = confusion_matrix(labels, predictions, classes)
    support = confusion.sum(1)
    totals = (support + confusion.sum(0)).clip(min=1)
    f1 = 2 * confusion.diagonal() / totals
    right = labels == predictions
    of_label, of_prediction = ((right - f1[each]) / totals[each] for each in (labels, predictions))
    between_classes = (f1[labels] - f1[support > 0].mean()) / support[labels]
    return (of_label + of_prediction + between_classes) / np.count_nonzero(support)
