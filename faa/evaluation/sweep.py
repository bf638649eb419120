"""A trained model's figures on the test split, along its β dial."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax

from faa.data.images import Indices
from faa.data.split.sampling import ranks_in_class
from faa.evaluation.alarms import Alarms
from faa.evaluation.metrics import Scores, auc_by_class, confusion_matrix, minor_classes, score
from faa.models.classifier import Classifier
from faa.progress import Progress
from faa.runs.models import betas_to_score
from faa.runs.test_images import TestImages
from faa.training.inference import BATCH_SIZE, raw_logits

TAUS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5)
_MISTAKES = 24
_MISTAKES_OF_EACH_CLASS = 6
MOST_MISTAKES = 96


class Mistake(NamedTuple):
    row: int  # among the test images
    label: int
    predicted: int
    confidence: float


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What `evaluate` returns. `sweep` has the `Scores` by β, and `post_hoc` by τ."""

    classes: list[str]
    train_counts: list[int]
    test_counts: list[int]
    left_out: int  # test images that aren't scored, since the model has learned the same photos or their groups
    suspects: int  # test images that are scored, but look like training images
    minor: list[bool]
    views: list[str]  # that each prediction averages
    chosen_beta: float | None
    sweep: dict[float, Scores]
    post_hoc: dict[float, Scores]  # by τ: the logits at the model's smallest β, less τ × log(class prior)
    shown_beta: float  # the chosen β if it is in the sweep, else the largest
    # All at that β:
    without_suspects: Scores | None  # None if no test image is one, or if all are
    auc: list[float | None]
    macro_auc: float | None
    alarms: Alarms | None  # if the model has a normal class
    confusion: list[list[int]]  # true classes down, predicted ones across
    mistakes: list[Mistake]  # the most confident ones of all, and of each class

    def __repr__(self) -> str:
        scores = self.sweep[self.shown_beta]
        return (
            f"Evaluation(beta={self.shown_beta:.12g}, balanced_accuracy={scores.balanced_accuracy:.3f}, "
            f"accuracy={scores.accuracy:.3f}, test_images={sum(self.test_counts)}, betas={len(self.sweep)})"
        )

    def landmarks(self) -> list[float]:
        """The ends of the sweep, and the shown β."""
        return sorted({min(self.sweep), self.shown_beta, max(self.sweep)})

    def only_answer(self) -> str | None:
        """The class that the model calls every image, if it does so wrongly."""
        (answers,) = np.nonzero(np.sum(self.confusion, 0))
        return self.classes[answers[0]] if len(answers) == 1 < np.count_nonzero(self.test_counts) else None

    def overlap_in_words(self) -> list[str]:
        lines = []
        if self.left_out:
            lines.append(f"{self.left_out:,} test image(s) are left out: the model has learned those photos or groups.")
        if self.without_suspects:
            lines.append(
                f"{self.suspects:,} test image(s) look like training images, and may flatter the score. At "
                f"β = {self.shown_beta:.12g}, balanced accuracy is {self.sweep[self.shown_beta].balanced_accuracy:.1%} "
                f"with them and {self.without_suspects.balanced_accuracy:.1%} without."
            )
        elif self.suspects:
            lines.append("All test images look like training images, so the score may not hold for other objects.")
        return lines

    def record(self) -> dict[str, Any]:
        return vars(self) | {
            "sweep": [{"beta": beta, **vars(scores)} for beta, scores in self.sweep.items()],
            "post_hoc": [{"tau": tau, **vars(scores)} for tau, scores in self.post_hoc.items()],
            "without_suspects": self.without_suspects and vars(self.without_suspects),
            "alarms": self.alarms and asdict(self.alarms),
            "mistakes": [mistake._asdict() for mistake in self.mistakes],
        }


def score_model(
    classifier: Classifier,
    test_images: TestImages,
    classes: Sequence[str],
    counts: np.ndarray,
    progress: Progress,
    *,
    betas: Sequence[float] = (),
    normal: str | None = None,
    batch_size: int = BATCH_SIZE,
) -> Evaluation:
    """`counts` are those of the training images."""
    test = test_images.images
    betas = betas_to_score(classifier, betas)
    plainest = betas_to_score(classifier)[0]
    needed = sorted({*betas, plainest})
    with progress.stage("Evaluating", len(test)) as advance:
        raw = raw_logits(classifier, test, needed, batch_size=batch_size, advance=advance)
    logits = dict(zip(needed, classifier.calibrated(raw).cpu().numpy(), strict=True))
    plain = (raw[needed.index(plainest)] - classifier.thresholds).cpu().numpy()

    shown = classifier.chosen_beta if classifier.chosen_beta in betas else betas[-1]
    predictions = logits[shown].argmax(1)
    log_probabilities = log_softmax(logits[shown].astype(float), axis=1)
    auc = auc_by_class(test.labels, log_probabilities)
    measured = [area for area in auc if area is not None]
    clear = ~test_images.suspects
    return Evaluation(
        classes=list(classes),
        train_counts=counts.tolist(),
        test_counts=test.counts(len(counts)).tolist(),
        left_out=test_images.left_out,
        suspects=int(test_images.suspects.sum()),
        minor=minor_classes(counts).tolist(),
        views=list(classifier.views),
        chosen_beta=classifier.chosen_beta,
        sweep={beta: score(test.labels, logits[beta].argmax(1), counts) for beta in betas},
        post_hoc={tau: score(test.labels, (plain - tau * np.log(counts)).argmax(1), counts) for tau in TAUS},
        shown_beta=shown,
        without_suspects=score(test.labels[clear], predictions[clear], counts) if 0 < clear.mean() < 1 else None,
        auc=auc,
        macro_auc=float(np.mean(measured)) if measured else None,
        alarms=None if normal is None else Alarms.of(test, predictions, list(classes), normal),
        confusion=confusion_matrix(test.labels, predictions, len(counts)).tolist(),
        mistakes=_surest_mistakes(test.labels, predictions, np.exp(log_probabilities.max(1))),
    )


def _surest_mistakes(labels: Indices, predictions: Indices, confidence: np.ndarray) -> list[Mistake]:
    wrong = np.flatnonzero(predictions != labels)
    wrong = wrong[np.argsort(-confidence[wrong], kind="stable")]
    in_class = ranks_in_class(labels[wrong], -confidence[wrong])
    priority = np.where(np.arange(len(wrong)) < _MISTAKES, -1, in_class)
    chosen = np.argsort(priority, kind="stable")[: min(np.sum(priority < _MISTAKES_OF_EACH_CLASS), MOST_MISTAKES)]
    rows = wrong[np.sort(chosen)].tolist()
    return [Mistake(row, int(labels[row]), int(predictions[row]), float(confidence[row])) for row in rows]
