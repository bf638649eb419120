"""A trained model's figures on the test split, over its β grid."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from faa.data.images import Indices, Mask
from faa.data.split.sampling import ranks_in_class
from faa.evaluation.alarms import Alarms
from faa.evaluation.figures import Figures, Task
from faa.evaluation.intervals import Interval
from faa.evaluation.logits import Logits
from faa.evaluation.metrics import Scores, minor_classes, score, score_with_intervals
from faa.models.classifier import Classifier
from faa.runs.test_images import TestImages

TAUS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5)
_MISTAKES = 24
_MISTAKES_OF_EACH_CLASS = 6
MOST_MISTAKES = 96


class Mistake(NamedTuple):
    row: int  # among the test images
    label: int
    predicted: int
    confidence: float


@dataclass(frozen=True)
class Validation:
    """The figures of the images on which β, the threshold and the temperature were set."""

    folds: int | None  # if they are out-of-fold predictions of the training images
    figures: Figures
    logits: Logits = field(compare=False, repr=False)

    @property
    def kind(self) -> str:
        return f"out-of-fold predictions of {self.folds} folds" if self.folds else "validation images"

    def record(self) -> dict[str, Any]:
        figures = asdict(self.figures)
        return {"folds": self.folds, "images": len(self.logits.labels), **figures.pop("scores"), **figures}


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
    macro_auc_interval: Interval | None
    alarms: Alarms | None  # if the model has a recall target
    confusion: list[list[int]]  # true classes down, predicted ones across
    mistakes: list[Mistake]  # the most confident ones of all, and of each class
    validation: Validation | None
    logits: Logits = field(compare=False)  # of the test images, as the model gives them

    def __repr__(self) -> str:
        scores = self.sweep[self.shown_beta]
        return (
            f"Evaluation(beta={self.shown_beta:.12g}, balanced_accuracy={scores.balanced_accuracy:.3f}, "
            f"accuracy={scores.accuracy:.3f}, test_images={sum(self.test_counts)}, betas={len(self.sweep)})"
        )

    def key_betas(self) -> list[float]:
        """Return the ends of the sweep, and the shown β."""
        return sorted({min(self.sweep), self.shown_beta, max(self.sweep)})

    def only_answer(self) -> str | None:
        """Return the class that the model wrongly predicts for every image, if there is one."""
        (answers,) = np.nonzero(np.sum(self.confusion, 0))
        return self.classes[answers[0]] if len(answers) == 1 < np.count_nonzero(self.test_counts) else None

    def describe(self) -> list[str]:
        """The headline figures at the shown β."""
        scores = self.sweep[self.shown_beta]
        test = Figures(scores, self.auc, self.macro_auc, self.macro_auc_interval, self.alarms, self.confusion)
        validation = self.validation.figures.describe(self.validation.kind) if self.validation else []
        return [*validation, *test.describe("test images"), *self.describe_overlap()]

    def describe_overlap(self) -> list[str]:
        return describe_overlap(self.left_out, self.suspects, self.sweep[self.shown_beta], self.without_suspects)

    def record(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "logits"} | {
            "sweep": [{"beta": beta, **vars(scores)} for beta, scores in self.sweep.items()],
            "post_hoc": [{"tau": tau, **vars(scores)} for tau, scores in self.post_hoc.items()],
            "without_suspects": self.without_suspects and vars(self.without_suspects),
            "alarms": self.alarms and asdict(self.alarms),
            "mistakes": [mistake._asdict() for mistake in self.mistakes],
            "validation": self.validation and self.validation.record(),
        }


def shown_beta(model: Classifier, betas: Sequence[float]) -> float:
    return next((beta for beta in betas if beta == model.chosen_beta), betas[-1])


def evaluation_of(
    model: Classifier,
    raw: Logits,
    test: TestImages,
    task: Task,
    betas: Sequence[float],
    validation: Validation | None = None,
) -> Evaluation:
    """Evaluate `raw`, the test images' logits at `betas` and at the model's smallest β."""
    logits = raw.calibrated(model)
    labels = logits.labels
    counts = task.train_counts
    shown = shown_beta(model, betas)
    figures = Figures.from_logits(logits, shown, task)
    plain = raw.values[0] - model.thresholds.cpu().numpy()

    def scores(table: np.ndarray) -> Scores:
        return score_with_intervals(labels, table.argmax(1), logits.clusters, counts)

    probabilities = softmax(logits.at(shown).astype(float), axis=1)
    return Evaluation(
        classes=list(task.classes),
        train_counts=counts.tolist(),
        test_counts=test.images.counts(len(counts)).tolist(),
        left_out=test.left_out,
        suspects=int(test.suspects.sum()),
        minor=minor_classes(counts).tolist(),
        views=list(model.views),
        chosen_beta=model.chosen_beta,
        sweep={beta: scores(logits.at(beta)) for beta in betas},
        post_hoc={tau: scores(plain - tau * np.log(counts)) for tau in TAUS},
        shown_beta=shown,
        without_suspects=without_suspects(logits, shown, test.suspects, counts),
        auc=figures.auc,
        macro_auc=figures.macro_auc,
        macro_auc_interval=figures.macro_auc_interval,
        alarms=figures.alarms,
        confusion=figures.confusion,
        mistakes=_most_confident_mistakes(labels, logits.at(shown).argmax(1), probabilities.max(1)),
        validation=validation,
        logits=logits,
    )


def without_suspects(logits: Logits, beta: float, suspects: Mask, counts: Indices) -> Scores | None:
    clear = ~suspects
    return score(logits.labels[clear], logits.at(beta)[clear].argmax(1), counts) if 0 < clear.mean() < 1 else None


def describe_overlap(left_out: int, suspects: int, of_all: Scores, of_the_rest: Scores | None) -> list[str]:
    lines = []
    if left_out:
        lines.append(f"{left_out:,} test image(s) are left out: the model has learned those photos or groups.")
    if of_the_rest:
        lines.append(
            f"{suspects:,} test image(s) look like training images, and may flatter the score. Balanced accuracy is "
            f"{of_all.balanced_accuracy:.1%} with them and {of_the_rest.balanced_accuracy:.1%} without."
        )
    elif suspects:
        lines.append("All test images look like training images, so the score may not hold for other objects.")
    return lines


def _most_confident_mistakes(labels: Indices, predictions: Indices, confidence: np.ndarray) -> list[Mistake]:
    wrong = np.flatnonzero(predictions != labels)
    wrong = wrong[np.argsort(-confidence[wrong], kind="stable")]
    in_class = ranks_in_class(labels[wrong], -confidence[wrong])
    priority = np.where(np.arange(len(wrong)) < _MISTAKES, -1, in_class)
    chosen = np.argsort(priority, kind="stable")[: min(np.sum(priority < _MISTAKES_OF_EACH_CLASS), MOST_MISTAKES)]
    rows = wrong[np.sort(chosen)].tolist()
    return [Mistake(row, int(labels[row]), int(predictions[row]), float(confidence[row])) for row in rows]
