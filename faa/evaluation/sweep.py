"""A trained model's figures on the test split, along its β dial."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from faa.evaluation.metrics import Scores, confusion_matrix, minor_classes, score
from faa.models.classifier import Classifier
from faa.progress import Progress
from faa.runs.models import betas_to_score
from faa.runs.test_images import TestImages
from faa.training.inference import BATCH_SIZE, predict

TAUS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5)
_MISTAKES = 24


class Mistake(NamedTuple):
    row: int  # among the test images
    label: int
    predicted: int
    confidence: float


@dataclass(frozen=True, repr=False)
class Evaluation:
    classes: list[str]
    train_counts: list[int]
    test_counts: list[int]
    left_out: int  # test images that aren't scored, since the model has learned them or near copies
    minor: list[bool]
    chosen_beta: float | None
    sweep: dict[float, Scores]
    post_hoc: dict[float, Scores]  # by τ: the logits at the model's smallest β, less τ × log(class prior)
    shown_beta: float  # the chosen β if it is in the sweep, else the largest
    confusion: list[list[int]]  # at that β: true classes down, predicted ones across
    mistakes: list[Mistake]  # the most confident ones at that β

    def __repr__(self) -> str:
        scores = self.sweep[self.shown_beta]
        return (
            f"Evaluation(beta={self.shown_beta:.12g}, balanced_accuracy={scores.balanced_accuracy:.3f}, "
            f"accuracy={scores.accuracy:.3f}, test_images={sum(self.test_counts)}, betas={len(self.sweep)})"
        )

    def landmarks(self) -> list[float]:
        """The ends of the sweep, and the shown β."""
        return sorted({min(self.sweep), self.shown_beta, max(self.sweep)})

    def record(self) -> dict[str, Any]:
        return vars(self) | {
            "sweep": [{"beta": beta, **vars(scores)} for beta, scores in self.sweep.items()],
            "post_hoc": [{"tau": tau, **vars(scores)} for tau, scores in self.post_hoc.items()],
            "mistakes": [mistake._asdict() for mistake in self.mistakes],
        }


def score_model(
    classifier: Classifier,
    test_images: TestImages,
    classes: Sequence[str],
    counts: np.ndarray,
    progress: Progress,
    betas: Sequence[float] = (),
    batch_size: int = BATCH_SIZE,
) -> Evaluation:
    """`counts` are those of the training images."""
    test = test_images.images
    betas = betas_to_score(classifier, betas)
    stops = betas_to_score(classifier)
    needed = {*betas, stops[0]}
    with progress.stage("Evaluating", len(needed) * len(test), advice="Pass fewer values of --beta.") as advance:
        logits = {beta: predict(classifier, test, beta, batch_size, advance) for beta in needed}
    shown = classifier.chosen_beta if classifier.chosen_beta in betas else betas[-1]
    predictions = logits[shown].argmax(1)
    confidence = softmax(logits[shown], axis=1).max(1)
    wrong = sorted(np.flatnonzero(predictions != test.labels).tolist(), key=lambda row: -confidence[row])[:_MISTAKES]
    if len(set(predictions)) == 1 < len(set(test.labels)):
        progress.warn(
            f"The model calls every image {classes[predictions[0]]}. Train it for more --epochs, or at a lower --lr."
        )
    return Evaluation(
        classes=list(classes),
        train_counts=counts.tolist(),
        test_counts=test.counts(len(counts)).tolist(),
        left_out=test_images.left_out,
        minor=minor_classes(counts).tolist(),
        chosen_beta=classifier.chosen_beta,
        sweep={beta: score(test.labels, logits[beta].argmax(1), counts) for beta in betas},
        post_hoc={tau: score(test.labels, (logits[stops[0]] - tau * np.log(counts)).argmax(1), counts) for tau in TAUS},
        shown_beta=shown,
        confusion=confusion_matrix(test.labels, predictions, len(counts)).tolist(),
        mistakes=[Mistake(row, int(test.labels[row]), int(predictions[row]), float(confidence[row])) for row in wrong],
    )
