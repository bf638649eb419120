"""The figures that we report of predictions."""

from dataclasses import dataclass

import numpy as np
import scipy

from faa.data.images import Indices


def minor_classes(counts: Indices) -> np.ndarray:
    """Classes below the geometric middle of the class sizes, and at most two thirds of the largest."""
    return (counts < np.sqrt(counts.min() * counts.max())) & (1.5 * counts <= counts.max())


def confusion_matrix(labels: Indices, predictions: Indices, classes: int) -> Indices:
    """True classes down, predicted ones across."""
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


def auc_by_class(labels: Indices, scores: np.ndarray) -> list[float | None]:
    """The area under each class's ROC curve against all others. None unless there are images of both sides."""

    def area(inside: np.ndarray, outside: np.ndarray) -> float | None:
        pairs = len(inside) * len(outside)
        if not pairs:
            return None
        return float(scipy.stats.mannwhitneyu(inside, outside, method="asymptotic").statistic / pairs)

    return [area(column[labels == label], column[labels != label]) for label, column in enumerate(scores.T)]
