"""The images on which a training is watched, and its β, threshold and temperature are set."""

import numpy as np

from faa.data.duplicates.clusters import in_clusters
from faa.data.images import Images, Indices
from faa.data.split.sampling import even_subset, hold_out
from faa.evaluation.metrics import minor_classes, score
from faa.models.classifier import Classifier
from faa.training.inference import raw_logits

_FEWEST = 5  # a class with fewer training images needs them all
_WATCHED = 0.1  # of an epoch's images, so that watching costs little
_FEWEST_WATCHED = 200


def set_aside(images: Images, share: float) -> tuple[Images, Images | None]:
    """Return training and validation images. If no rare class can spare one, none is taken: it would not help."""
    if not share:
        return images, None
    counts = np.bincount(images.labels)
    kept, held = hold_out(in_clusters(images), share, np.random.default_rng(3).random(len(images)), fewest=_FEWEST)
    return (images[kept], images[held]) if can_judge(images[held], counts) else (images, None)


def can_judge(validation: Images, counts: Indices) -> bool:
    minor = minor_classes(counts)
    return bool(len(validation)) and bool(minor[validation.labels].any() or not minor.any())


def to_watch(validation: Images, epoch_images: int) -> Images:
    size = max(int(_WATCHED * epoch_images), _FEWEST_WATCHED)
    return validation[even_subset(validation.labels, size, np.random.default_rng(0))].loaded()


def quick_score(model: Classifier, validation: Images, counts: Indices) -> float:
    """Balanced accuracy from one view, and at the largest β of a dial."""
    (logits,) = raw_logits(model, validation, [1], views=["Original"])
    return score(validation.labels, logits.argmax(1).cpu().numpy(), counts).balanced_accuracy
