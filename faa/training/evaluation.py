"""`faa eval`: a trained model's figures on the test split, along its β dial."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from faa.data.images import Images
from faa.data.loading import DatasetLike, DataSettings, load_data
from faa.errors import InputError
from faa.models.architecture import ModelBuilder
from faa.models.classifier import Classifier
from faa.progress import Progress
from faa.runs import Run
from faa.training.choice import STOPS
from faa.training.metrics import BATCH_SIZE, Scores, confusion_matrix, minor_classes, predict, score
from faa.training.stored import load_model

TAUS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5)


@dataclass(frozen=True)
class Evaluation:
    classes: list[str]
    train_counts: list[int]
    test_counts: list[int]
    minor: list[bool]
    chosen_beta: float | None
    sweep: dict[float, Scores]
    post_hoc: dict[float, Scores]  # by τ: the logits at the model's smallest β, less τ × log(class prior)
    shown_beta: float  # the chosen β if it is in the sweep, else the largest
    confusion: list[list[int]]  # at that β: true classes down, predicted ones across

    def landmarks(self) -> list[float]:
        """The ends of the sweep, and the shown β."""
        return sorted({min(self.sweep), self.shown_beta, max(self.sweep)})

    def record(self) -> dict[str, Any]:
        return vars(self) | {
            "sweep": [{"beta": beta, **vars(scores)} for beta, scores in self.sweep.items()],
            "post_hoc": [{"tau": tau, **vars(scores)} for tau, scores in self.post_hoc.items()],
        }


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
    betas, stops = betas_to_score(classifier, betas), betas_to_score(classifier)
    test = _test_images(record, dataset, data_dir, skip_broken, progress)
    counts, needed = np.array(record["counts"]), {*betas, stops[0]}
    with progress.stage("Evaluating", len(needed) * len(test), advice="Pass fewer values of --beta.") as advance:
        logits = {beta: predict(classifier, test, beta, batch_size, advance) for beta in needed}
    shown = classifier.chosen_beta if classifier.chosen_beta in betas else betas[-1]
    predictions = logits[shown].argmax(1)
    if len(set(predictions)) == 1 < len(set(test.labels)):
        progress.warn(f"The model calls every image {record['classes'][predictions[0]]}. Train it for more --epochs.")
    return Evaluation(
        classes=record["classes"],
        train_counts=record["counts"],
        test_counts=test.counts(len(counts)).tolist(),
        minor=minor_classes(counts).tolist(),
        chosen_beta=classifier.chosen_beta,
        sweep={beta: score(test.labels, logits[beta].argmax(1), counts) for beta in betas},
        post_hoc={tau: score(test.labels, (logits[stops[0]] - tau * np.log(counts)).argmax(1), counts) for tau in TAUS},
        shown_beta=shown,
        confusion=confusion_matrix(test.labels, predictions, len(counts)).tolist(),
    )


def betas_to_score(model: Classifier, asked: Sequence[float] = ()) -> list[float]:
    """Those that were asked for, if the model has them, or else stops all along its dial."""
    if model.dial is None:
        fixed = model.chosen_beta or 0.0
        if set(asked) - {fixed}:
            raise InputError(
                f"This model was trained at β = {fixed:g}, and has no dial. Drop --beta, or train with --yoto."
            )
        return [fixed]
    for beta in asked:
        if not 0 <= beta <= 1:
            raise InputError(f"--beta {beta}: β runs from 0 (plain) to 1 (inverse class frequency).")
    return sorted(set(asked)) or model.dial.stops(STOPS)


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
