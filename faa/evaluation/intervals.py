"""95% confidence intervals in which a cluster, such as a patient's images, is one observation."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from faa.data.images import Indices

Interval = tuple[float, float]
Floats = NDArray[np.float64]


def interval(estimate: float, influence: Floats, weights: Floats, clusters: Indices) -> Interval:
    """For a figure from 0 to 1, of which each image has a share `weights`, and which it has moved by its `influence`.

    Each end is a quantile of the beta distribution with the figure's mean and cluster-robust variance, after one more
    cluster is added: as heavy as the heaviest, and all wrong or all right (after Fay and Feuer, 1997). So a rare class
    whose few images are all right still counts as uncertain. For a plain share, this is Clopper and Pearson's interval.
    """
    _, inverse = np.unique(clusters, return_inverse=True)
    shares = np.bincount(inverse, weights)
    influences = np.bincount(inverse, influence)
    added = shares.max()

    def end(outcome: int, quantile: float) -> float:
        mean = (estimate + added * outcome) / (1 + added)
        if abs(mean - outcome) < 1e-12:
            return outcome
        residuals = np.r_[influences + shares * (estimate - mean), added * (outcome - mean)] / (1 + added)
        size = mean * (1 - mean) / (residuals @ residuals)
        return float(betaincinv(mean * size, (1 - mean) * size, quantile))

    return min(end(0, 0.025), estimate), max(end(1, 0.975), estimate)


def mean_interval(values: NDArray[np.generic], clusters: Indices, weights: Floats | None = None) -> Interval:
    """Return the interval for the weighted mean of `values` from 0 to 1. `weights` sum to 1."""
    weights = np.full(len(values), 1 / len(values)) if weights is None else weights
    outcomes = values.astype(float)
    mean = float(np.clip(weights @ outcomes, 0, 1))
    return interval(mean, weights * (outcomes - mean), weights, clusters)


def balancing_weights(labels: Indices) -> Floats:
    """Each image's share of a mean over classes."""
    counts = np.bincount(labels)
    return 1 / (counts[labels] * np.count_nonzero(counts))


def in_percent(value: float, bounds: Interval) -> str:
    return f"{value:.1%} (95% interval {bounds[0]:.1%} to {bounds[1]:.1%})"
