"""From the probes of all folds to the flips, turns and crop that every class gets."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from faa.augment.crop_names import Crop, TrainingCrop
from faa.augment.policy import SYMMETRIES
from faa.data.duplicates.clusters import in_clusters
from faa.data.images import Images, Indices
from faa.errors import RunError
from faa.search.folds import train_folds
from faa.search.map import Search
from faa.search.probes import PROBED_VIEWS, PROBING, FoldProbes, probed_crops, probed_steps
from faa.search.settings import AlgorithmSettings
from faa.storage import REDO, reading_stored, write_atomically

Scores = NDArray[np.float64]

GAINS_FILE = "gains.csv"
_COLUMNS = ["fold", "op", "magnitude", "gain", "tolerance"]
LEAST_R2_KEPT = 0.8  # by a symmetry. True ones keep nearly all, and false ones about half or less
_LEAST_Z = 5  # standard errors by which the plain head must beat chance
_FALSE_SWAPS = 0.005  # the chance of finding one in classes that are all alike


class Symmetry(NamedTuple):
    r2_kept: float  # the share, by a head that learns from flipped or turned images alone
    swapped: tuple[int, int] | None  # two classes that this head takes for each other

    @property
    def holds(self) -> bool:
        return self.r2_kept >= LEAST_R2_KEPT and self.swapped is None


@dataclass(frozen=True)
class Evidence:
    image_size: int
    r2: float  # in %, of the plain head
    classes_held_out: int
    beats_chance: bool  # without which the rest is noise
    symmetries: dict[str, Symmetry]
    tolerance: float  # the largest loss of R² that a crop or a sub-policy may have
    crop_gains: dict[TrainingCrop, float]
    gains: pd.DataFrame  # a row for each fold, operation and magnitude

    @classmethod
    def measure(cls, search: Search) -> Self:
        context = search.context
        jobs = train_folds(search)
        folds = search.map(PROBING, {f"{job.index}.safetensors": job for job in jobs})
        plain_r2, *view_r2 = np.mean([fold.view_r2.numpy() for fold in folds], 0).tolist()
        if not np.isfinite(plain_r2):
            raise RunError("A fold model's features are not finite, so no policy can be built. Try another --seed.")
        held_out, (plain, *views) = _pooled(folds, in_clusters(context.images))
        labels = held_out.labels
        symmetries: dict[str, Symmetry] = {
            op: Symmetry(r2 / max(plain_r2, 1e-6), swapped_classes(plain, scores, labels))
            for op, r2, scores in zip(PROBED_VIEWS[1:], view_r2, views, strict=True)
        }
        crop_gains = np.mean([fold.crop_gains.numpy() for fold in folds], 0).tolist()
        gains = [
            (job.index, step.op, step.magnitude, gain, fold.tolerance.item())
            for job, fold in zip(jobs, folds, strict=True)
            for step, gain in zip(probed_steps(context, job), fold.step_gains.tolist(), strict=True)
        ]
        return cls(
            image_size=context.plan.architecture.image_size,
            r2=plain_r2,
            classes_held_out=len(np.unique(labels)),
            beats_chance=z_above_chance(plain, labels, held_out.clusters) >= _LEAST_Z,
            symmetries=symmetries,
            tolerance=float(np.mean([fold.tolerance.item() for fold in folds])),
            crop_gains=dict(zip(probed_crops(context), crop_gains, strict=True)),
            gains=pd.DataFrame(gains, columns=_COLUMNS),
        )

    def always(self, settings: AlgorithmSettings) -> list[str]:
        """Return the symmetries that hold, and those of `--always`."""
        found = {op for op, symmetry in self.symmetries.items() if symmetry.holds and self.beats_chance}
        found = found - set(settings.exclude) | set(settings.always)
        if ("FlipX" in found) != ("FlipY" in found) and "Rotate90" not in settings.always:
            found.discard("Rotate90")  # a half turn would make the one flip into the other
        return [op for op in SYMMETRIES if op in found]

    def crop(self, default: TrainingCrop) -> Crop:
        """Keep the training's default crop if the images tolerate it, and else take the first gentler one."""
        tolerated = [crop for crop, gain in self.crop_gains.items() if gain >= -self.tolerance]
        if default in tolerated or not (self.beats_chance and self.crop_gains):
            return "crop"
        return "short-crop" if "short-crop" in tolerated else "shrink" if "shrink" in tolerated else "none"


def write_gains(folder: Path, evidence: Evidence | None) -> None:
    """Write the table of gains. It is empty if nothing was measured, or if the features are at chance level."""
    gains = evidence.gains if evidence and evidence.beats_chance else pd.DataFrame(columns=_COLUMNS)
    write_atomically(folder / GAINS_FILE, gains.to_csv(index=False))


def read_gains(folder: Path) -> pd.DataFrame:
    with reading_stored(folder / GAINS_FILE, REDO):
        return pd.read_csv(folder / GAINS_FILE, usecols=_COLUMNS)


def _pooled(folds: list[FoldProbes], images: Images) -> tuple[Images, Scores]:
    """Return n images and their predictions (views, n, classes), with one row for each image and its near-duplicates.

    Folds hold out many of the same images, which must not count as independent.
    """
    assert images.duplicates is not None
    rows = np.concatenate([fold.rows.numpy() for fold in folds])
    predictions = np.concatenate([fold.predictions.numpy() for fold in folds], 1)
    labels = np.concatenate([fold.labels.numpy() for fold in folds])
    keys = np.c_[images.duplicates[rows], labels]
    _, distinct, inverse = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    sums = np.zeros((len(predictions), len(distinct), predictions.shape[2]))
    np.add.at(sums.swapaxes(0, 1), inverse.ravel(), predictions.swapaxes(0, 1))
    return replace(images[rows[distinct]], labels=labels[distinct]), sums / np.bincount(inverse.ravel())[:, None]


def z_above_chance(scores: Scores, labels: Indices, groups: Indices | None = None) -> float:
    """Return by how many standard errors images score higher for their own class than all classes' images do.

    The standard error is cluster-robust: several photos of one object are little more evidence than one.
    """
    weights = 1 / np.bincount(labels)[labels]
    weights /= weights.sum()
    lead = (scores - weights @ scores)[np.arange(len(labels)), labels]
    mean = weights @ lead
    residuals = weights * (lead - mean)
    by_group = residuals if groups is None else np.bincount(groups, residuals)
    return float(mean / (np.linalg.norm(by_group) + 1e-9))


def swapped_classes(plain: Scores, changed: Scores, labels: Indices) -> tuple[int, int] | None:
    """Find two classes that one head tells apart, and the other gets the wrong way round, both significantly.

    Among many classes, two that are each other's mirror image would hardly move the R².
    """
    counts = np.bincount(labels, minlength=plain.shape[1])
    pairs = len(counts) * (len(counts) - 1) / 2
    level = (_FALSE_SWAPS / pairs) ** 0.5  # of each of the two tests, with Bonferroni's correction
    critical = stdtrit((np.minimum.outer(counts, counts) - 1).clip(min=1), 1 - level)
    significance = np.minimum(_separation(plain, labels), -_separation(changed, labels)) / critical
    first, second = np.unravel_index(significance.argmax(), significance.shape)
    return (int(first), int(second)) if significance.max() > 1 else None


def _separation(scores: Scores, labels: Indices) -> Scores:
    """Return Welch's t (classes, classes), for how far the difference of two classes' scores parts their images."""
    classes = scores.shape[1]
    means = np.zeros((classes, classes))
    variances = np.full((classes, classes), np.inf)
    for label in np.flatnonzero(np.bincount(labels) > 1):
        own = scores[labels == label]
        margins = own[:, [label]] - own
        means[label] = margins.mean(0)
        variances[label] = margins.var(0, ddof=1) / len(margins)
    return (means + means.T) / np.sqrt(variances + variances.T + 1e-18)
