"""Choosing a YOTO model's β, on images that it was not trained on and will not be tested on."""

import numpy as np

from faa.data.images import Indices
from faa.evaluation.logits import Logits
from faa.evaluation.metrics import score
from faa.evaluation.validation import can_judge
from faa.runs.choice import BetaChoice
from faa.training.settings import Metric


def choose_beta(validation: Logits | None, grid: list[float], counts: Indices, metric: Metric) -> BetaChoice:
    # The end that is best in theory comes first: plain training for accuracy, and else the largest β.
    betas = sorted(grid, reverse=metric != "accuracy")
    if validation is None or not can_judge(validation.labels, counts):
        return BetaChoice(betas[0], metric, 0, [])
    predictions = np.stack([validation.at(beta).argmax(1) for beta in betas])
    values, first = first_not_significantly_worse(validation.labels, predictions, counts, metric)
    sweep = [{"beta": beta, metric: value} for beta, value in sorted(zip(betas, values, strict=True))]
    return BetaChoice(betas[first], metric, len(validation.labels), sweep)


def first_not_significantly_worse(
    labels: Indices, predictions: Indices, counts: Indices, metric: Metric
) -> tuple[list[float], int]:
    """Return the metric of each row of `predictions`, and the first row that is not significantly worse than the best.

    Rare classes have few validation images, so the plain maximum often rests on one of them. A row is worse if it loses
    in nine of ten bootstrap samples.
    """

    def measure(rows: Indices) -> list[float]:
        return [getattr(score(labels[rows], row[rows], counts), metric) or 0.0 for row in predictions]

    values = measure(np.arange(len(labels)))
    rng = np.random.default_rng(0)
    samples = np.array([measure(rng.integers(len(labels), size=len(labels))) for _ in range(200)])
    beaten = (samples < samples[:, [np.argmax(values)]]).mean(0) > 0.9
    return values, int(np.argmin(beaten))
