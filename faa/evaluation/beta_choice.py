"""Choosing a YOTO model's β, on images that it was not trained on and will not be tested on."""

import numpy as np

from faa.data.families import in_families
from faa.data.images import Images, Indices
from faa.data.splits import hold_out
from faa.evaluation.metrics import minor_classes, score
from faa.models.classifier import Classifier
from faa.progress import Progress
from faa.runs.choice import BetaChoice
from faa.training.inference import predict
from faa.training.settings import Metric

_FEWEST = 5  # a class with fewer training images needs them all


def set_aside(images: Images, share: float) -> tuple[Images, Images | None]:
    """Return training and validation images. If no rare class can spare one, none is taken: it would not help."""
    if not share:
        return images, None
    counts = np.bincount(images.labels)
    kept, held = hold_out(in_families(images), share, np.random.default_rng(3).random(len(images)), fewest=_FEWEST)
    return (images[kept], images[held]) if _can_judge(images[held], counts) else (images, None)


def _can_judge(validation: Images, counts: Indices) -> bool:
    minor = minor_classes(counts)
    return bool(len(validation)) and bool(minor[validation.labels].any() or not minor.any())


def choose_beta(
    model: Classifier, validation: Images | None, counts: Indices, metric: Metric, progress: Progress
) -> BetaChoice:
    assert model.dial
    # The end that is best in theory comes first: plain training for accuracy, and else equal classes.
    betas = sorted(model.dial.stops(), reverse=metric != "accuracy")
    if validation is None or not _can_judge(validation, counts):
        return BetaChoice(betas[0], metric, 0, [])
    with progress.stage("Choosing β", len(betas) * len(validation)) as advance:
        predictions = np.stack([predict(model, validation, beta, advance=advance).argmax(1) for beta in betas])
    values, first = first_as_good_as_the_best(validation.labels, predictions, counts, metric)
    sweep = [{"beta": beta, metric: value} for beta, value in sorted(zip(betas, values, strict=True))]
    return BetaChoice(betas[first], metric, len(validation), sweep)


def first_as_good_as_the_best(
    labels: Indices, predictions: Indices, counts: Indices, metric: Metric
) -> tuple[list[float], int]:
    """Return the metric of each row of `predictions`, and the first row that the best one doesn't clearly beat.

    Rare classes have few validation images, so the plain maximum often rests on one of them. "Clearly" is in nine of
    ten bootstrap samples.
    """

    def measure(rows: Indices) -> list[float]:
        return [getattr(score(labels[rows], row[rows], counts), metric) or 0.0 for row in predictions]

    values = measure(np.arange(len(labels)))
    rng = np.random.default_rng(0)
    samples = np.array([measure(rng.integers(len(labels), size=len(labels))) for _ in range(200)])
    beaten = (samples < samples[:, [np.argmax(values)]]).mean(0) > 0.9
    return values, int(np.argmin(beaten))
