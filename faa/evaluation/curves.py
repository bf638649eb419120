"""How well a score ranks each class's images above all others, at any threshold."""

from typing import NamedTuple

import numpy as np

from faa.data.images import Indices, Mask
from faa.evaluation.intervals import Floats, Interval, balancing_weights, interval

RECALLS = np.arange(1, 51) / 50


class Areas(NamedTuple):
    by_class: list[float | None]  # None unless there are images of both sides
    mean: float | None
    interval: Interval | None


def area_under_roc(labels: Indices, scores: Floats, clusters: Indices) -> Areas:
    """Return the AUCs of `scores` (n, classes), with an interval from placement values (DeLong et al., 1988)."""
    areas: list[float | None] = []
    influence = np.zeros(len(labels))
    for label, column in enumerate(scores.T):
        inside = labels == label
        if inside.all() or not inside.any():
            areas.append(None)
            continue
        above = _share_below(column[inside], column[~inside])
        below = 1 - _share_below(column[~inside], column[inside])
        areas.append(float(above.mean()))
        influence[inside] += (above - above.mean()) / len(above)
        influence[~inside] += (below - below.mean()) / len(below)
    measured = [area for area in areas if area is not None]
    if not measured:
        return Areas(areas, None, None)
    mean = float(np.mean(measured))
    return Areas(areas, mean, interval(mean, influence / len(measured), balancing_weights(labels), clusters))


def _share_below(values: Floats, others: Floats) -> Floats:
    """For each of `values`, the share of `others` that are lower. A tie counts half."""
    others = np.sort(others)
    return (others.searchsorted(values, "left") + others.searchsorted(values, "right")) / (2 * len(others))


def precision_at_recalls(positive: Mask, scores: np.ndarray) -> Floats:
    """Return the precision at the highest threshold that reaches each of `RECALLS`."""
    ranked = np.sort(scores[positive])[::-1]
    thresholds = ranked[np.ceil(RECALLS * len(ranked) - 1e-9).astype(int) - 1]
    found = len(ranked) - ranked[::-1].searchsorted(thresholds)
    return found / (len(scores) - np.sort(scores).searchsorted(thresholds))
