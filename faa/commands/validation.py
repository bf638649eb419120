"""Which images a training validates on."""

from typing import NamedTuple

import numpy as np

from faa.commands.settings import TrainSettings
from faa.data.duplicates.clusters import in_clusters
from faa.data.findings import listed
from faa.data.images import Images, Indices
from faa.data.loading import Data
from faa.data.split.sampling import partition
from faa.errors import InputError
from faa.evaluation.calibration import threshold_note
from faa.evaluation.validation import set_aside


class Parts(NamedTuple):
    train: Images
    validation: Images | None  # that the model doesn't learn from
    folds: Indices | None = None  # under cross-validation, the fold that holds each of `train` out, or -1

    @property
    def validated(self) -> Images | None:
        """Those whose logits set β, the threshold and the temperature."""
        return self.validation if self.folds is None else self.train[self.folds >= 0]


def parts_of(data: Data, settings: TrainSettings) -> Parts:
    if data.validation and not settings.folds:
        return Parts(data.train, in_clusters(data.validation, settings.ignore_copies))
    if not (settings.folds or settings.share_held_out):
        return Parts(data.train, None)
    train = in_clusters(data.train, settings.ignore_copies)
    clusters = np.asarray(train.clusters)
    is_new = ~np.isin(clusters, [] if data.relearned is None else clusters[data.relearned])
    if not is_new.any():
        raise InputError(f"{settings.weights} has learned all training images, so none can validate. Add new ones.")
    if settings.folds:
        folds = np.full(len(train), -1)
        folds[is_new] = _folds(train[is_new], settings.folds)
        return Parts(train, data.validation, folds)
    held = np.zeros(len(train), bool)
    held[is_new] = set_aside(train[is_new], settings.share_held_out)
    return Parts(train[~held], train[held] or None)


def _folds(images: Images, count: int) -> Indices:
    groups = len(np.unique(np.asarray(images.clusters)))
    if groups < count:
        raise InputError(
            f"--folds {count} is more than the {groups:,} independent image(s) or group(s) among the {len(images):,} "
            "images to validate on. Lower --folds, or add groups."
        )
    return partition(images, count, np.random.default_rng(4).random(len(images)))


def notes_on(parts: Parts, data: Data, settings: TrainSettings) -> list[str]:
    """Say what the validation figures and the threshold will rest on. Raises InputError if that is too little."""
    images = parts.validated
    relearned = 0 if data.relearned is None else int(data.relearned.sum())
    notes = []
    if target := settings.recall_target():
        labels, clusters = (images.labels, np.asarray(images.clusters)) if images else np.zeros((2, 0), np.int64)
        notes.append(threshold_note(labels, clusters, data.classes, target, _remedy(data, settings, relearned)))
    if not images:
        return notes
    if relearned and (settings.folds or not data.validation):
        notes.append(f"{relearned:,} image(s) can't validate, since the earlier run has learned from them.")
    if lacking := np.flatnonzero(images.counts(len(data.classes)) == 0).tolist():
        names = listed(data.classes[label] for label in lacking)
        notes.append(f"No validation image is of {names}, so β, the threshold and the temperature go by the others.")
    return notes


def _remedy(data: Data, settings: TrainSettings, relearned: int) -> str:
    if relearned:
        return "Images that the earlier run has learned from can't validate: add new ones, or drop --weights."
    if settings.folds:
        return "Ask for a lower share, or add images."
    more = "add such images to the validation split" if data.validation else "raise --hold-out"
    return f"Ask for a lower share, {more}, or pass --folds 5, which validates on all training images."
