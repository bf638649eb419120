"""Predictions, and the figures that we report of them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from faa.data.images import Images, Indices
from faa.models.classifier import Classifier
from faa.progress import Advance, ignore

BATCH_SIZE = 64


@torch.inference_mode()
def logits_of(model: Classifier, pixels: Tensor, beta: float | None = None, batch_size: int = BATCH_SIZE) -> Tensor:
    return torch.cat([model(batch, beta) for batch in pixels.split(batch_size)])


def predict(
    model: Classifier,
    images: Images,
    beta: float | None = None,
    batch_size: int = BATCH_SIZE,
    advance: Advance = ignore,
) -> Indices:
    predictions = []
    for start in range(0, len(images), batch_size):
        pixels, _ = images[start : start + batch_size].tensors(model.mean.device)
        predictions.append(logits_of(model, pixels, beta, batch_size).argmax(1))
        advance(len(pixels))
    return torch.cat(predictions).cpu().numpy()


def minor_classes(counts: Indices) -> np.ndarray:
    """Classes below the geometric middle of the class sizes, and at most two thirds of the largest."""
    return (counts < np.sqrt(counts.min() * counts.max())) & (1.5 * counts <= counts.max())


@dataclass(frozen=True)
class Scores:
    """Fractions. A class with no test image is unmeasured: its recall is None, and the means leave it out."""

    accuracy: float
    balanced_accuracy: float
    major_accuracy: float | None
    minor_accuracy: float | None
    macro_f1: float
    recall: list[float | None]


def score(labels: Indices, predictions: Indices, train_counts: Indices) -> Scores:
    from sklearn.metrics import precision_recall_fscore_support

    _, recall, f1, support = precision_recall_fscore_support(
        labels, predictions, labels=np.arange(len(train_counts)), zero_division=0
    )
    measured, minor = support > 0, minor_classes(train_counts)

    def mean_recall(group: np.ndarray) -> float | None:
        return float(recall[group & measured].mean()) if (group & measured).any() else None

    return Scores(
        accuracy=float((labels == predictions).mean()),
        balanced_accuracy=float(recall[measured].mean()),
        major_accuracy=mean_recall(~minor),
        minor_accuracy=mean_recall(minor),
        macro_f1=float(f1[measured].mean()),
        recall=[float(value) if seen else None for value, seen in zip(recall, measured, strict=True)],
    )
