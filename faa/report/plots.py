"""Plots, drawn without pyplot so that they need no screen and touch no global state."""

import io
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from faa.storage import write_atomically

if TYPE_CHECKING:
    from faa.compare import Comparison
    from faa.training.evaluation import Evaluation


def save(figure: Figure, path: Path) -> None:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # matplotlib's font lacks some scripts
        figure.savefig(buffer, format="png", dpi=110)
    write_atomically(path, buffer.getvalue())


def sweep_plot(evaluation: "Evaluation") -> Figure:
    """Accuracy along the dial, beside each class's recall at its two ends."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    along, by_class = figure.subplots(1, 2)
    betas, sweep = list(evaluation.sweep), list(evaluation.sweep.values())
    positions = -np.log10(np.maximum(1 - np.array(betas), 1e-12))
    for label, field, style in (
        ("Major classes", "major_accuracy", "o-"),
        ("Minor classes", "minor_accuracy", "o-"),
        ("Balanced", "balanced_accuracy", "s-"),
        ("Overall", "accuracy", "k.:"),
    ):
        if getattr(sweep[0], field) is not None:
            along.plot(positions, [100 * getattr(scores, field) for scores in sweep], style, label=label)
    along.set_xticks(positions, [f"{beta:.12g}" for beta in betas])
    along.set(xlabel="β", ylabel="Test accuracy, %")
    along.legend(frameon=False, ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1), fontsize="small")

    order = np.argsort(np.negative(evaluation.train_counts), kind="stable")
    ends = list(dict.fromkeys([betas[0], betas[-1]]))
    for place, beta in enumerate(ends):
        recall = 100 * np.array(evaluation.sweep[beta].recall, dtype=float)[order]
        offset = 0.4 * (place - (len(ends) - 1) / 2)
        by_class.bar(np.arange(len(order)) + offset, recall, 0.4, label=f"β = {beta:.12g}", color=f"C{7 - 3 * place}")
    if len(order) <= 30:
        names = [evaluation.classes[index] for index in order]
        by_class.set_xticks(range(len(order)), names, rotation=45, ha="right", parse_math=False)
    by_class.set(xlabel="Classes, from most training images to fewest", ylabel="Recall, %", ylim=(0, 100))
    by_class.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    for axes in (along, by_class):
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def comparison_plot(comparison: "Comparison") -> Figure:
    """Every training's accuracy, beside the policy's gain over each rival."""
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    accuracies, gains = figure.subplots(1, 2, sharey=True)
    for row, arm in enumerate(comparison.arms):
        colour = "C0" if arm.gain is None else "C7"
        accuracies.plot(100 * np.array(arm.by_seed), [row] * len(arm.by_seed), "o", color=colour, alpha=0.6)
        accuracies.plot(100 * arm.mean, row, "k|", markersize=16)
        if arm.gain is not None:
            margin = 100 * (arm.interval[1] - arm.gain) if arm.interval else None
            gains.errorbar(100 * arm.gain, row, xerr=margin, fmt="o", color="C0", capsize=4)
    gains.axvline(0, color="black", linewidth=0.8)
    accuracies.set_yticks(range(len(comparison.arms)), [arm.name for arm in comparison.arms])
    accuracies.set(xlabel="Balanced test accuracy of each seed, %", ylim=(len(comparison.arms) - 0.5, -0.5))
    gains.set(xlabel="The policy's gain in points, with 95% interval")
    for axes in (accuracies, gains):
        axes.spines[["top", "right"]].set_visible(False)
    return figure
