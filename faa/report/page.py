"""A run as one HTML page that needs no other file."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

from faa.augment.baselines import Augmentation, resolve
from faa.augment.crop_names import TrainingCrop
from faa.augment.policy import Policy
from faa.data.decode.close_ups import close_ups
from faa.data.images import Images
from faa.data.loading import Data
from faa.evaluation.comparison import Comparison
from faa.evaluation.saliency import saliency
from faa.evaluation.sweep import Evaluation
from faa.models.classifier import Classifier
from faa.report import plots
from faa.report.html import render_page
from faa.report.pictures import THUMBNAIL, data_uri, outline_uri, picture_uri, strip_uri
from faa.report.policy import before_and_after, beside_the_target
from faa.report.results import answers_along_beta, results_of
from faa.report.strength import describe_strength
from faa.runs.page import PAGE
from faa.search.evidence import read_gains
from faa.search.study import read_trials
from faa.storage import reading_stored, write_atomically

_MISTAKE_SIDE = 512
_CPU = torch.device("cpu")


def write_search_page(folder: Path, data: Data, policy: Policy, target: Images | None) -> None:
    trials = read_trials(folder)
    plot = _figure(plots.trials_plot(trials)) if len(trials) else None
    gains = read_gains(folder)
    augmentation = resolve(policy)
    rows = beside_the_target(augmentation, data, target) if target else {}
    _write(
        folder / PAGE,
        "Search",
        data,
        augmentation,
        trials=plot,
        gains=_figure(plots.gains_plot(gains)) if len(gains) else None,
        policy="searched",
        differences=policy.provenance["target"]["differences"] if target else None,
        matched=[(label, strip_uri(row)) for label, row in rows.items()],
    )


def write_training_page(
    folder: Path,
    data: Data,
    augmentation: Augmentation,
    evaluation: Evaluation,
    model: Classifier,
    notes: list[str],
) -> None:
    history = _history(folder)
    is_head_only = len(history) == 1 and not history.strength.any()
    _write(
        folder / PAGE,
        "Training",
        data,
        resolve("none") if is_head_only else augmentation.at_strength(history.strength.mean()),
        history.crop.iloc[-1],
        as_trained=describe_strength(history.strength, history.crop.iloc[-1]),
        evaluation=evaluation,
        notes=notes,
        mistakes=_mistakes(data, evaluation, model),
        curves=_figure(plots.history_plot(history)) if len(history) > 1 else None,
        **results_of(evaluation, data.suspects),
    )


def _mistakes(data: Data, evaluation: Evaluation, model: Classifier) -> list[dict[str, Any]]:
    mistakes = evaluation.mistakes
    images = data.test[np.array([mistake.row for mistake in mistakes], np.int64)]
    pixels, labels = images.tensors(_CPU)
    predicted = torch.tensor([mistake.predicted for mistake in mistakes])
    heatmaps = saliency(model, pixels, predicted, labels, evaluation.shown_beta)
    pictures, _ = close_ups(images, data.decoding, _MISTAKE_SIDE).tensors(_CPU)
    return [
        mistake._asdict()
        | {
            "name": data.test.name_of(mistake.row),
            "picture": picture_uri(picture),
            "is_thumbnail": picture.shape[-1] <= THUMBNAIL,
            "answers": answers_along_beta(evaluation, mistake.row),
            "outline": outline_uri(heatmap),
        }
        for mistake, picture, heatmap in zip(mistakes, pictures, heatmaps, strict=True)
    ]


def _history(folder: Path) -> pd.DataFrame:
    with reading_stored(folder / "history.csv", "The model is whole, but its report can't be drawn without that."):
        return pd.read_csv(
            folder / "history.csv", usecols=["epoch", "loss", "accuracy", "strength", "crop", "validation"]
        )


def write_comparison_page(comparison: Comparison) -> None:
    file = comparison.file.with_suffix(".html")
    plot = _figure(plots.comparison_plot(comparison))
    _write(file, "Comparison", comparison.data, comparison.augmentation, arms=comparison.arms, curves=plot)


def _write(
    file: Path, kind: str, data: Data, augmentation: Augmentation, crop: TrainingCrop = "none", **sections: Any
) -> None:
    splits = {"Train": data.train, "Validation": data.validation, "Test": data.test}
    labels, versions = before_and_after(augmentation, data, seed=0, crop=crop)
    provenance = augmentation.policy.provenance if augmentation.policy else {}
    findings = provenance.get("findings", provenance.get("screen"))  # its key in policy files of version 2
    common = {
        "title": f"{kind} on {data.name}",
        "data": data,
        "counts": {name: images.counts(len(data.classes)).tolist() for name, images in splits.items() if images},
        "order": np.argsort(-data.counts, kind="stable").tolist(),
        "findings": findings if isinstance(findings, list) else [],
        "policy": augmentation.name,
        "uses": augmentation.program.uses(),
        "strips": [(label, strip_uri(row)) for label, row in zip(labels, versions, strict=True)],
        "has_thumbnails": versions.shape[-1] <= THUMBNAIL,
    }
    write_atomically(file, render_page("run.html", **common | sections))


def _figure(figure: Figure) -> str:
    return data_uri("png", plots.png(figure))
