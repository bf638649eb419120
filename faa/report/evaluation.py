"""The picture that `faa eval` draws."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from faa.evaluation.sweep import Evaluation

_MOST_NAMES = 30


def evaluation_plot(evaluation: Evaluation) -> Figure:
    figure = Figure(figsize=(11, 8.5), layout="constrained")
    for draw, axes in zip((_trade_off, _against_beta, _recalls, _confusion), figure.subplots(2, 2).flat, strict=True):
        draw(axes, evaluation)
    return figure


def _as_percentages(low: float, high: float) -> tuple[float, float]:
    """Keep an axis from 0 to 100, but for a margin that holds a marker and no tick."""
    margin = (min(high, 100) - max(low, 0)) / 20
    return max(low, -margin), min(high, 100 + margin)


def _trade_off(axes: Axes, evaluation: Evaluation) -> None:
    """Plot major against minor accuracy, for β and for post-hoc adjustment."""
    axes.set(title="The trade-off", xlabel="Major classes, %", ylabel="Minor classes, %")
    first = evaluation.post_hoc[0]
    if first.minor_accuracy is None or first.major_accuracy is None:
        axes.text(0.5, 0.5, "Needs both major and minor classes", ha="center", transform=axes.transAxes)
        return
    for label, symbol, sweep, style, marked in (
        ("Turning β" if len(evaluation.sweep) > 1 else "The model", "β", evaluation.sweep, "o-", evaluation.shown_beta),
        ("Post-hoc adjustment", "τ", evaluation.post_hoc, ".--", 1.0),
    ):
        points = 100 * np.array([(scores.major_accuracy, scores.minor_accuracy) for scores in sweep.values()])
        (line,) = axes.plot(*points.T, style, label=f"{label} (ring: {symbol} = {marked:.12g})")
        axes.plot(*points[list(sweep).index(marked)], "o", color=line.get_color(), markersize=13, fillstyle="none")
    least = 100 * min(scores.major_accuracy or 0 for scores in (*evaluation.sweep.values(), evaluation.post_hoc[1]))
    left, right = axes.get_xlim()
    axes.set_xlim(_as_percentages(max(left, least - 10), right))  # a large τ may leave the picture
    axes.set_ylim(_as_percentages(*axes.get_ylim()))
    axes.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.14))


def _against_beta(axes: Axes, evaluation: Evaluation) -> None:
    betas = list(evaluation.sweep)
    sweep = list(evaluation.sweep.values())
    positions = range(len(betas))
    for label, field, style in (
        ("Major", "major_accuracy", "o-"),
        ("Minor", "minor_accuracy", "o-"),
        ("Balanced", "balanced_accuracy", "s-"),
        ("Overall", "accuracy", "k.:"),
    ):
        if getattr(sweep[0], field) is not None:
            axes.plot(positions, [100 * getattr(scores, field) for scores in sweep], style, label=label)
    axes.set_xticks(positions, [f"{beta:.12g}" for beta in betas], rotation=45, ha="right")
    axes.set(title="Accuracy against β", xlabel="β", ylabel="Test accuracy, %", ylim=_as_percentages(*axes.get_ylim()))
    axes.legend(frameon=False, ncols=4, loc="upper center", bbox_to_anchor=(0.5, -0.26))


def _by_size(evaluation: Evaluation) -> np.ndarray:
    return np.argsort(np.negative(evaluation.train_counts), kind="stable")


def _recalls(axes: Axes, evaluation: Evaluation) -> None:
    order = _by_size(evaluation)
    betas = evaluation.key_betas()
    width = 0.8 / len(betas)
    for index, beta in enumerate(betas):
        recall = 100 * np.array(evaluation.sweep[beta].recall, dtype=float)[order]
        offset = width * (index - (len(betas) - 1) / 2)
        axes.bar(np.arange(len(order)) + offset, recall, width, label=f"β = {beta:.12g}")
    if len(order) <= _MOST_NAMES:
        names = [f"{evaluation.classes[index]} ({evaluation.train_counts[index]:,})" for index in order]
        axes.set_xticks(range(len(order)), names, rotation=45, ha="right", parse_math=False)
    axes.set(xlabel="Classes, by number of training images", ylabel="Recall, %", ylim=(0, 100))
    axes.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))


def _confusion(axes: Axes, evaluation: Evaluation) -> None:
    order = _by_size(evaluation)
    counts = np.array(evaluation.confusion)[np.ix_(order, order)]
    shares = counts / counts.sum(1, keepdims=True).clip(min=1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes.set(title=f"Test images at β = {evaluation.shown_beta:.12g}", xlabel="Predicted", ylabel="True")
    if len(order) <= _MOST_NAMES:
        names = [evaluation.classes[index] for index in order]
        axes.set_xticks(range(len(order)), names, rotation=45, ha="right", parse_math=False)
        axes.set_yticks(range(len(order)), names, parse_math=False)
    if len(order) <= _MOST_NAMES // 2:
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour, fontsize=8)
