"""`faa eval`: a trained model's figures on the test split, along its β dial."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from faa.data.images import Images
from faa.data.loading import DatasetLike, DataSettings, load_data
from faa.errors import InputError
from faa.models.classifier import Classifier, ModelBuilder
from faa.progress import Progress
from faa.runs import Run
from faa.training.metrics import BATCH_SIZE, Scores, minor_classes, predict, score
from faa.training.run import load_model


@dataclass(frozen=True)
class Evaluation:
    classes: list[str]
    train_counts: list[int]
    test_counts: list[int]
    minor: list[bool]
    chosen_beta: float | None  # the β of a fixed-β or plain model; a YOTO model leaves the choice open
    sweep: dict[float, Scores]

    def record(self) -> dict[str, Any]:
        return vars(self) | {"sweep": [{"beta": beta, **vars(scores)} for beta, scores in self.sweep.items()]}


def evaluate(
    run: str | os.PathLike[str],
    betas: Sequence[float] = (),
    *,
    dataset: DatasetLike | None = None,
    data_dir: Path | None = None,
    skip_broken: bool = False,
    model: ModelBuilder | None = None,
    device: str = "auto",
    batch_size: int = BATCH_SIZE,
    progress: Progress | None = None,
) -> Evaluation:
    """Score a run at `betas`, or else all along its dial. `dataset` says where its data is, if that has moved."""
    progress = progress or Progress()
    classifier = load_model(run, model=model, device=device)
    record = Run.open("train", run).settings
    betas = _betas(classifier, record["beta"], betas)
    test = _test_images(record, dataset, data_dir, skip_broken, progress)
    counts = np.array(record["counts"])
    with progress.stage("Evaluating", len(betas) * len(test), advice="Pass fewer values of --beta.") as advance:
        sweep = {
            beta: score(test.labels, predict(classifier, test, beta, batch_size, advance), counts) for beta in betas
        }
    return Evaluation(
        classes=record["classes"],
        train_counts=record["counts"],
        test_counts=test.counts(len(counts)).tolist(),
        minor=minor_classes(counts).tolist(),
        chosen_beta=record["beta"],
        sweep=sweep,
    )


def _betas(model: Classifier, trained_at: float, asked: Sequence[float]) -> list[float]:
    if model.dial is None:
        if set(asked) - {trained_at}:
            raise InputError(
                f"This model was trained at β = {trained_at:g}, and has no dial. Drop --beta, or train with --yoto."
            )
        return [trained_at]
    stops = [round(1 - gap, 12) for gap in model.dial.gap(torch.linspace(0, 1, 5)).tolist()]
    for beta in asked:
        if not stops[0] <= beta <= stops[-1]:
            raise InputError(f"--beta {beta} is outside the range that this model learned, {stops[0]} to {stops[-1]}.")
    return sorted(set(asked)) or stops


def _test_images(
    record: dict[str, Any], dataset: DatasetLike | None, data_dir: Path | None, skip_broken: bool, progress: Progress
) -> Images:
    source, trained_on = record["source"], record["data"]
    dataset = source["dataset"] if dataset is None else dataset
    if dataset is None:
        raise InputError(
            "This model was trained on a torch Dataset. Evaluate it from Python, with dataset=<that Dataset>."
        )
    settings = DataSettings(
        data_dir=data_dir or source["data_dir"],
        skip_broken=skip_broken or source["skip_broken"],
        **{name: trained_on[name] for name in ("image_size", "imbalance", "subset")},
    )
    data = load_data(dataset, settings, progress)
    if list(data.classes) != record["classes"]:
        raise InputError(
            f"The classes of {data.name} differ from those that the model was trained on. Check --dataset."
        )
    if data.test_is_drawn and data.train.fingerprint() != trained_on["fingerprint"]:
        raise InputError(
            f"{data.name} has changed since the training, so images held out from it now may have been trained on. "
            "Point --dataset at the original images, or train again."
        )
    return data.test
