"""`faa eval`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from faa.commands.load import load_model, set_recall_target, validation_logits
from faa.commands.results import EvaluateResult, TrainResult
from faa.commands.settings import EvaluateSettings
from faa.commands.signatures import takes
from faa.data.duplicates.clusters import with_clusters
from faa.evaluation.figures import Figures, Task
from faa.evaluation.logits import Logits
from faa.evaluation.stored import stored_or_computed
from faa.evaluation.sweep import Evaluation, Validation, evaluation_of, shown_beta
from faa.models.classifier import Classifier
from faa.runs.folder import VERSION, digest
from faa.runs.models import betas_to_score
from faa.runs.page import PAGE, page_shows
from faa.runs.record import TrainRecord
from faa.runs.test_images import TestImages, find_test_images
from faa.storage import check_writable, json_of, write_atomically


@takes(EvaluateSettings)
def evaluate(settings: EvaluateSettings) -> EvaluateResult:
    """Score a trained model on its test images, at `betas` or else over its β grid."""
    return _score(settings)


def evaluate_and_store(settings: EvaluateSettings) -> tuple[Evaluation, Path]:
    """Also write the figures and their plot into the run folder. Returns the plot's file."""
    record = TrainRecord.read(settings.run)
    folder = record.folder
    check_writable(folder)
    evaluation = _score(settings)
    target = settings.recall_target(record.recall_target)
    asked = [_betas(settings) or None, settings.dataset, *([target.flags] if target else [])]
    plot = folder / (f"eval-{digest(asked)}.png" if any(asked) else "eval.png")
    figures = plot.with_suffix(".json")
    content = json_of(evaluation.record())
    if not (plot.exists() and figures.exists() and figures.read_bytes() == content):
        write_atomically(plot, evaluation.plot())
        write_atomically(figures, content)
    return evaluation, plot


def _score(settings: EvaluateSettings) -> EvaluateResult:
    record = TrainRecord.read(settings.run)
    model = load_model(settings.run, model=settings.model, device=settings.device)
    betas = betas_to_score(model, _betas(settings))
    shown = shown_beta(model, betas)
    task = Task(record.classes, np.array(record.counts), set_recall_target(model, record, settings, shown))
    test = images_to_score(record, settings)
    validation = None
    if stored := validation_logits(record):
        logits = stored.calibrated(model)
        validation = Validation(record.folds, Figures.from_logits(logits, shown, task), logits)
    evaluation = evaluation_of(model, logits_of(model, record, test, betas, settings), test, task, betas, validation)
    if only := evaluation.only_answer():
        settings.progress.warn(f"The model calls every image {only}. Train it for more --epochs, or at a lower --lr.")
    return EvaluateResult(**vars(evaluation))


def images_to_score(record: TrainRecord, settings: EvaluateSettings) -> TestImages:
    run = settings.run
    if isinstance(run, TrainResult) and settings.dataset is None:
        return TestImages(run.data.test, len(run.data.left_out), run.data.suspects)
    test = find_test_images(record, settings.dataset, settings, settings.progress)
    has_page = settings.dataset is None and record.version == VERSION and (record.folder / PAGE).exists()
    if has_page and not page_shows(record.folder, test.images):
        settings.progress.warn(
            f"The test images have changed since {PAGE} was written. Its `faa train` draws it again."
        )
    return test


def logits_of(
    model: Classifier, record: TrainRecord, test: TestImages, betas: Sequence[float], settings: EvaluateSettings
) -> Logits:
    """Return the logits at `betas`, and at the model's smallest β, which post-hoc adjustment starts from."""
    needed = sorted({*betas, betas_to_score(model)[0]})
    ignore_copies = settings.ignore_copies or bool(record.source.layout.get("ignore_copies"))

    def compute() -> Logits:
        (images,) = with_clusters([test.images], ignore_copies)
        with settings.progress.stage("Evaluating", len(images)) as advance:
            return Logits.from_model(model, images, needed, advance, settings.batch_size)

    if record.has_custom_network:  # we can't see whether a user's function has changed
        return compute()
    return stored_or_computed(record.folder, (test.images.fingerprint(), needed, ignore_copies), compute)


def _betas(settings: EvaluateSettings) -> list[float]:
    return list(settings.betas) if isinstance(settings.betas, Sequence) else [settings.betas]
