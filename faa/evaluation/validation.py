"""Validation images: drawing them, and scoring them after each epoch."""

import numpy as np

from faa.data.images import Images, Indices, Mask
from faa.data.split.sampling import even_subset, hold_out
from faa.evaluation.metrics import minor_classes, score
from faa.models.classifier import Classifier
from faa.training.inference import raw_logits

_FEWEST = 5  # a class with fewer training images needs them all
_WATCHED = 0.1  # of an epoch's images, so that watching costs little
_FEWEST_WATCHED = 200


def set_aside(images: Images, share: float) -> Mask:
    """Return which images validate. If no rare class can spare one, none does: it would not help."""
    _, rows = hold_out(images, share, np.random.default_rng(3).random(len(images)), fewest=_FEWEST)
    helps = can_judge(images.labels[rows], np.bincount(images.labels))
    return np.isin(np.arange(len(images)), rows) & helps


def can_judge(labels: Indices, counts: Indices) -> bool:
    minor = minor_classes(counts)
    return bool(len(labels)) and bool(minor[labels].any() or not minor.any())


def to_watch(validation: Images, epoch_images: int) -> Images:
    size = max(int(_WATCHED * epoch_images), _FEWEST_WATCHED)
    return validation[even_subset(validation.labels, size, np.random.default_rng(0))].loaded()


def quick_score(model: Classifier, validation: Images, counts: Indices) -> float:
    """Return balanced accuracy at the largest β, without test-time augmentation."""
    (logits,) = raw_logits(model, validation, [1], views=["Original"])
    return score(validation.labels, logits.argmax(1).cpu().numpy(), counts).balanced_accuracy
