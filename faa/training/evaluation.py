"""`faa eval`: a trained model's figures on the test split, along its β dial."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from faa.data.images import Images, Source
from faa.data.loading import THUMBNAILS, DatasetLike, DataSettings, load_data, read_source
from faa.errors import InputError
from faa.models.architecture import ModelBuilder
from faa.models.classifier import Classifier
from faa.progress import Progress
from faa.runs import Run
from faa.training.metrics import BATCH_SIZE, Scores, confusion_matrix, minor_classes, predict, score
from faa.training.stored import SPLIT, betas_to_score, load_model

TAUS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5)
_MISTAKES = 24


class Mistake(NamedTuple):
    row: int  # among the test images
    label: int
    predicted: int
    confidence: float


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
    mistakes: list[Mistake]  # the most confident ones at that β

    def landmarks(self) -> list[float]:
        """The ends of the sweep, and the shown β."""
        return sorted({min(self.sweep), self.shown_beta, max(self.sweep)})

    def record(self) -> dict[str, Any]:
        return vars(self) | {
            "sweep": [{"beta": beta, **vars(scores)} for beta, scores in self.sweep.items()],
            "post_hoc": [{"tau": tau, **vars(scores)} for tau, scores in self.post_hoc.items()],
            "mistakes": [mistake._asdict() for mistake in self.mistakes],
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
    betas, folder = betas_to_score(classifier, betas), Run.open("train", run)
    test = _test_images(folder, dataset, data_dir, skip_broken, progress)
    classes, counts = folder.settings["classes"], np.array(folder.settings["counts"])
    return score_model(classifier, test, classes, counts, progress, betas, batch_size)


def score_model(
    classifier: Classifier,
    test: Images,
    classes: Sequence[str],
    counts: np.ndarray,
    progress: Progress,
    betas: Sequence[float] = (),
    batch_size: int = BATCH_SIZE,
) -> Evaluation:
    """`counts` are those of the training images."""
    betas, stops = betas_to_score(classifier, betas), betas_to_score(classifier)
    needed = {*betas, stops[0]}
    with progress.stage("Evaluating", len(needed) * len(test), advice="Pass fewer values of --beta.") as advance:
        logits = {beta: predict(classifier, test, beta, batch_size, advance) for beta in needed}
    shown = classifier.chosen_beta if classifier.chosen_beta in betas else betas[-1]
    predictions, confidence = logits[shown].argmax(1), softmax(logits[shown], axis=1).max(1)
    wrong = sorted(np.flatnonzero(predictions != test.labels).tolist(), key=lambda row: -confidence[row])[:_MISTAKES]
    if len(set(predictions)) == 1 < len(set(test.labels)):
        progress.warn(f"The model calls every image {classes[predictions[0]]}. Train it for more --epochs.")
    return Evaluation(
        classes=list(classes),
        train_counts=counts.tolist(),
        test_counts=test.counts(len(counts)).tolist(),
        minor=minor_classes(counts).tolist(),
        chosen_beta=classifier.chosen_beta,
        sweep={beta: score(test.labels, logits[beta].argmax(1), counts) for beta in betas},
        post_hoc={tau: score(test.labels, (logits[stops[0]] - tau * np.log(counts)).argmax(1), counts) for tau in TAUS},
        shown_beta=shown,
        confusion=confusion_matrix(test.labels, predictions, len(counts)).tolist(),
        mistakes=[Mistake(row, int(test.labels[row]), int(predictions[row]), float(confidence[row])) for row in wrong],
    )


def _test_images(
    run: Run, dataset: DatasetLike | None, data_dir: Path | None, skip_broken: bool, progress: Progress
) -> Images:
    source, trained_on = run.settings["source"], run.settings["data"]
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
    if (run.path / SPLIT).exists():
        return _recorded(run, read_source(dataset, settings, progress, THUMBNAILS))
    data = load_data(dataset, settings, progress)
    _check_classes(run, data.classes)
    if data.test_is_drawn and data.train.fingerprint() != trained_on["fingerprint"]:
        raise InputError(
            f"{data.name} has changed since the training, so images held out from it now may have been trained on. "
            "Point --dataset at the original images, or train again."
        )
    return data.test


def _check_classes(run: Run, classes: Sequence[str]) -> None:
    if list(classes) != run.settings["classes"]:
        raise InputError("The data set's classes differ from those that the model was trained on. Check --dataset.")


def _recorded(run: Run, source: Source) -> Images:
    """The files that the training held out, whatever has been added beside them."""
    _check_classes(run, source.classes)
    recorded, images = json.loads((run.path / SPLIT).read_bytes()), source.splits["train"]
    rows = {images.name_of(row): row for row in range(len(images))}
    test = images[np.array([rows[name] for name in recorded["test"] if name in rows], dtype=np.int64)]
    if not len(test) or test.fingerprint() != recorded["fingerprint"]:
        raise InputError(
            f"An image that {run.path / SPLIT} lists for testing is gone or has changed since the training. "
            "Point --dataset at the original images, or train again."
        )
    return test
