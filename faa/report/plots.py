"""Plots, drawn without pyplot so that they need no screen and touch no global state."""

import io
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from faa.storage import write_atomically

if TYPE_CHECKING:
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
    along.legend(frameon=False)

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
