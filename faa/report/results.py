"""The figures of a training's report, at each β of its slider."""

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import softmax

from faa.data.images import Mask
from faa.evaluation.curves import RECALLS, precision_at_recalls
from faa.evaluation.figures import Figures, Task
from faa.evaluation.logits import Logits, leads
from faa.evaluation.sweep import Evaluation, describe_overlap, without_suspects
from faa.report.pictures import picture_uri

MOST_CLASSES_IN_A_TABLE = 20  # of the confusion matrix. With more, it is a picture


class Stop(NamedTuple):
    figures: Figures
    notes: list[str]
    curves: dict[int, str]  # by class, the points of its precision–recall curve in an SVG square of side 100
    confusion_picture: str | None


def results_of(evaluation: Evaluation, suspects: Mask) -> dict[str, Any]:
    """The values for the template results.html."""
    target = evaluation.alarms.target if evaluation.alarms else None
    task = Task(evaluation.classes, np.array(evaluation.train_counts), target)
    betas = list(evaluation.sweep)
    validation = evaluation.validation

    def overlap(beta: float) -> list[str]:
        of_the_rest = without_suspects(evaluation.logits, beta, suspects, task.train_counts)
        return describe_overlap(evaluation.left_out, evaluation.suspects, evaluation.sweep[beta], of_the_rest)

    return {
        "betas": [f"{beta:.12g}" for beta in betas],
        "start": betas.index(evaluation.shown_beta),
        "test_stops": [_stop(evaluation.logits, beta, task, overlap(beta)) for beta in betas],
        "validation_stops": validation and [_stop(validation.logits, beta, task, []) for beta in betas],
        "first_curve": task.classes.index(target.label) if target else int(task.train_counts.argmin()),
    }


def answers_along_beta(evaluation: Evaluation, row: int) -> list[tuple[int, float]]:
    """A test image's predicted class and its probability, at each β."""
    logits = evaluation.logits
    probabilities = softmax(logits.values[np.isin(logits.betas, list(evaluation.sweep)), row], axis=1)
    return list(zip(probabilities.argmax(1).tolist(), probabilities.max(1).tolist(), strict=True))


def _stop(logits: Logits, beta: float, task: Task, notes: list[str]) -> Stop:
    figures = Figures.from_logits(logits, beta, task)
    scores = leads(logits.at(beta))  # which a recall target's threshold is for
    curves = {label: _points(logits.labels == label, scores[:, label]) for label in np.unique(logits.labels).tolist()}
    is_large = len(task.classes) > MOST_CLASSES_IN_A_TABLE
    return Stop(figures, notes, curves, _confusion_picture(figures, task) if is_large else None)


def _points(positive: Mask, scores: np.ndarray) -> str:
    precisions = precision_at_recalls(positive, scores)
    return " ".join(f"{100 * x:.0f},{100 * (1 - y):.0f}" for x, y in zip(RECALLS, precisions, strict=True))


def _confusion_picture(figures: Figures, task: Task) -> str:
    order = np.argsort(-task.train_counts, kind="stable")
    counts = torch.tensor(figures.confusion)[order][:, order]
    return picture_uri(1 - (counts / counts.sum(1, keepdim=True).clamp(min=1))[None], lossless=True)
