"""Plots, drawn without pyplot so that they need no screen and touch no global state."""

import io
import math
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from faa.errors import InputError
from faa.report.fonts import use_fitting_fonts
from faa.settings import PathLike
from faa.storage import check_output, write_atomically

if TYPE_CHECKING:
    from faa.evaluation.comparison import Comparison

_PANELS_IN_A_ROW = 6


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    use_fitting_fonts(figure)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # which has been said once, with a remedy
        figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def check_picture(out: PathLike | None) -> None:
    """Fail before any work if a picture could not go to `--out`."""
    if out is None:
        return
    if Path(out).suffix.lower() != ".png":
        raise InputError(f"--out {out}: the picture is a PNG, so give a name that ends in .png.")
    check_output(Path(out))


def save(figure: Figure, path: Path) -> None:
    write_atomically(path, png(figure))


def history_plot(history: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    curves = {"Training loss": history.loss, "Accuracy on augmented batches, %": 100 * history.accuracy}
    if history.strength.nunique() > 1:
        curves["Policy strength, %"] = 100 * history.strength
    if history.validation.notna().any():
        curves["Balanced validation accuracy, %"] = 100 * history.validation
    for axes, (label, values) in zip(figure.subplots(1, len(curves)), curves.items(), strict=True):
        axes.plot(history.epoch, values, ".-")
        axes.set(xlabel="Epoch", title=label)
        axes.locator_params("x", integer=True)
    return figure


def gains_plot(gains: pd.DataFrame) -> Figure:
    """A panel for each operation. One that has no magnitude is drawn as a level line."""
    operations = gains.op.unique()
    rows = math.ceil(len(operations) / _PANELS_IN_A_ROW)
    figure = Figure(figsize=(10, 0.6 + 1.5 * rows), layout="constrained")
    panels = figure.subplots(rows, _PANELS_IN_A_ROW, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, op in zip(panels, operations, strict=False):
        curve = gains[gains.op == op].groupby("magnitude").gain.agg(["mean", "min", "max"])
        has_magnitude = bool(curve.index.any())
        curve.loc[0 if has_magnitude else 1] = 0 if has_magnitude else curve.loc[0]
        curve = curve.sort_index()
        axes.fill_between(curve.index, curve["min"], curve["max"], alpha=0.3, linewidth=0)
        axes.plot(curve.index, curve["mean"], ".-" if has_magnitude else "-")
        axes.axhline(-gains.tolerance.mean(), color="C1", linestyle="--", linewidth=1)
        axes.set_title(op, fontsize="medium")
    for axes in panels[len(operations) :]:
        axes.set_visible(False)
    figure.supxlabel("Magnitude", fontsize="medium")
    figure.supylabel("Refit gain, points of R²", fontsize="medium")
    return figure


def trials_plot(trials: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(7, 2.8), layout="constrained")
    axes = figure.subplots()
    for _, study in trials.groupby(["objective", "fold", "round"]):
        axes.plot(study.trial + 1, study.score.cummin(), color="C0", alpha=0.5)
    axes.set(xlabel="Trial", title="Each study's best score so far (lower is better)")
    axes.locator_params("x", integer=True)
    return figure


def comparison_plot(comparison: Comparison) -> Figure:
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
    return figure
