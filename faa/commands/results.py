"""What the long commands return."""

import os
from dataclasses import dataclass
from pathlib import Path

from faa.augment.baselines import Augmentation
from faa.augment.policy import Policy
from faa.data.findings import listed
from faa.data.loading import Data
from faa.evaluation.sweep import Evaluation
from faa.models.classifier import Classifier
from faa.models.registry import ModelBuilder
from faa.notebook import render
from faa.runs.page import PAGE

_FRAME = '<iframe sandbox="allow-scripts" style="width: 100%; height: 42em; border: 0" srcdoc="{{ page }}"></iframe>'


@dataclass(frozen=True, repr=False)
class SearchResult:
    policy: Policy
    file: Path
    run: Path
    data: Data

    def __repr__(self) -> str:
        return f"SearchResult(file={str(self.file)!r}, run={str(self.run)!r})"


@dataclass(frozen=True, repr=False)
class TrainResult(os.PathLike[str]):
    """What `train_model` returns. It stands for its run folder wherever one is asked for."""

    run: Path
    model: Classifier
    data: Data
    augmentation: Augmentation
    builder: ModelBuilder | None  # of a network of the user's own

    @property
    def classes(self) -> tuple[str, ...]:
        return self.data.classes

    def __getstate__(self) -> dict[str, object]:
        """Drop the builder, which is often a lambda and can't be pickled."""
        return vars(self) | {"builder": None}

    def __fspath__(self) -> str:
        return str(self.run)

    def __repr__(self) -> str:
        return f"TrainResult(run={str(self.run)!r}, classes=[{listed(self.classes)}], beta={self.model.chosen_beta})"

    def _repr_html_(self) -> str | None:
        """The report, in a frame that keeps its styles and its script from the notebook."""
        page = self.run / PAGE
        return render(_FRAME, page=page.read_text(encoding="utf-8")) if page.exists() else None


class EvaluateResult(Evaluation):
    """An `Evaluation` that draws itself in a notebook."""

    def plot(self) -> bytes:
        """Return the plot as a PNG file."""
        from faa.report import plots  # matplotlib takes longer to import than a stored evaluation to read
        from faa.report.evaluation import evaluation_plot

        return plots.png(evaluation_plot(self))

    _repr_png_ = plot


def builder_for(run: object, given: ModelBuilder | None) -> ModelBuilder | None:
    return given or (run.builder if isinstance(run, TrainResult) else None)
