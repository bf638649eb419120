"""Confidence intervals and curves, against outside oracles and by simulation."""

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import f1_score, precision_recall_curve, roc_auc_score

from faa.evaluation.curves import RECALLS, area_under_roc, precision_at_recalls
from faa.evaluation.intervals import mean_interval
from faa.evaluation.metrics import score_with_intervals
from faa.evaluation.paired import Difference


@pytest.mark.parametrize(("count", "of"), [(4, 40), (0, 7), (7, 7), (1, 1), (500, 1000)])
def test_a_plain_share_gets_clopper_and_pearsons_interval(count, of):
    expected = binomtest(count, of).proportion_ci(method="exact")
    assert mean_interval(np.arange(of) < count, np.arange(of)) == pytest.approx(tuple(expected))


def test_copies_within_a_group_narrow_no_interval():
    rng = np.random.default_rng(0)
    labels, predictions = rng.integers(3, size=(2, 60))
    counts = np.array([100, 100, 10])
    once = score_with_intervals(labels, predictions, np.arange(60), counts).intervals
    often = score_with_intervals(labels.repeat(5), predictions.repeat(5), np.arange(60).repeat(5), counts).intervals
    for name in once:
        np.testing.assert_allclose(often[name], once[name])


def draw(rng, sizes, skills, copies):
    """Each class's score is raised by its skill. The images of a group are alike."""
    labels = np.arange(len(sizes)).repeat(sizes)
    scores = rng.normal(size=(len(labels), len(sizes))) + np.eye(len(sizes))[labels] * skills
    scores = scores.repeat(copies, 0) + 0.3 * rng.normal(size=(len(labels) * copies, len(sizes)))
    return labels.repeat(copies), scores, np.arange(len(labels)).repeat(copies)


@pytest.mark.parametrize(
    ("sizes", "skills", "copies"),
    [([200, 200, 5], [4, 4, 2], 1), ([40, 20, 8], [2, 1, 1], 5), ([2] * 40, [2.5] * 40, 1)],
    ids=["a rare class", "groups", "many tiny classes"],
)
def test_intervals_cover_the_true_figures(sizes, skills, copies):
    rng = np.random.default_rng(0)

    def measured(sizes):
        labels, scores, clusters = draw(rng, sizes, skills, copies)
        figures = score_with_intervals(labels, scores.argmax(1), clusters, np.array(sizes))
        areas = area_under_roc(labels, scores, clusters)
        names = ("accuracy", "balanced_accuracy", "macro_f1")
        values = [*(getattr(figures, name) for name in names), areas.mean]
        return np.array(values), np.array([*(figures.intervals[name] for name in names), areas.interval])

    truth, _ = measured(np.multiply(sizes, 200))
    bounds = np.array([measured(sizes)[1] for _ in range(200)])
    assert ((bounds[..., 0] <= truth) & (truth <= bounds[..., 1])).mean(0).min() >= 0.9
    assert np.ptp(bounds, axis=2).mean(0).max() < 0.45


def test_figures_and_curves_are_scikit_learns():
    labels, scores, clusters = draw(np.random.default_rng(0), [50, 30, 9], 1, 1)
    scores = scores.round(1)  # for ties
    figures = score_with_intervals(labels, scores.argmax(1), clusters, np.ones(3))
    assert figures.macro_f1 == pytest.approx(f1_score(labels, scores.argmax(1), average="macro"))
    expected = [roc_auc_score(labels == label, scores[:, label]) for label in range(3)]
    assert area_under_roc(labels, scores, clusters).by_class == pytest.approx(expected)
    precision, recall, _ = precision_recall_curve(labels == 1, scores[:, 1])
    at_recalls = [precision[np.flatnonzero(recall >= wanted - 1e-9)[-1]] for wanted in RECALLS]
    assert precision_at_recalls(labels == 1, scores[:, 1]) == pytest.approx(at_recalls)


def test_a_paired_difference_is_sharper_than_two_intervals_and_rarely_finds_one_where_there_is_none():
    rng = np.random.default_rng(0)
    clusters = np.arange(400)
    first = rng.random(400) < 0.7
    second = first | (rng.random(400) < 0.15)
    assert mean_interval(first, clusters)[1] > mean_interval(second, clusters)[0]
    assert Difference.between(first, second, clusters).interval[0] > 0
    equals = [Difference.between(*rng.random((2, 400)) < 0.7, clusters, clusters % 3 // 2) for _ in range(400)]
    assert np.mean([not each.interval[0] < 0 < each.interval[1] for each in equals]) <= 0.06
