"""`faa eval`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from faa.commands.results import EvaluateResult, TrainResult, builder_for
from faa.commands.settings import EvaluateSettings
from faa.commands.signatures import takes
from faa.devices import pick_device
from faa.evaluation.stored import stored_or_scored
from faa.evaluation.sweep import Evaluation, score_model
from faa.runs.folder import VERSION, digest
from faa.runs.models import check_model, read_model
from faa.runs.page import PAGE, page_shows
from faa.runs.record import TrainRecord
from faa.runs.test_images import TestImages, find_test_images
from faa.storage import check_writable, json_of, write_atomically


@takes(EvaluateSettings)
def evaluate(settings: EvaluateSettings) -> EvaluateResult:
    """Score a trained model on its test images, at `betas` or else all along its dial."""
    return _score(settings)


def evaluate_and_store(settings: EvaluateSettings) -> tuple[Evaluation, Path]:
    """Also write the figures and their plot into the run folder. Returns the plot's file."""
    folder = TrainRecord.read(settings.run).folder
    check_writable(folder)
    evaluation = _score(settings)
    asked = [_betas(settings) or None, settings.dataset]
    plot = folder / (f"eval-{digest(asked)}.png" if any(asked) else "eval.png")
    figures = plot.with_suffix(".json")
    content = json_of(evaluation.record())
    if not (plot.exists() and figures.exists() and figures.read_bytes() == content):
        write_atomically(plot, evaluation.plot())
        write_atomically(figures, content)
    return evaluation, plot


def _score(settings: EvaluateSettings) -> EvaluateResult:
    run = settings.run
    progress = settings.progress
    record = TrainRecord.read(run)
    builder = builder_for(run, settings.model)
    check_model(record, builder)
    pick_device(settings.device)
    if isinstance(run, TrainResult) and settings.dataset is None:
        test = TestImages(run.data.test, len(run.data.left_out), run.data.suspects)
    else:
        test = find_test_images(record, settings.dataset, settings, progress)
        has_page = settings.dataset is None and record.version == VERSION and (record.folder / PAGE).exists()
        if has_page and not page_shows(record.folder, test.images):
            progress.warn(f"The test images have changed since {PAGE} was written. Its `faa train` draws it again.")
    betas = _betas(settings)

    def score() -> Evaluation:
        return score_model(
            read_model(run, builder, settings.device),
            test,
            record.classes,
            np.array(record.counts),
            progress,
            betas=betas,
            normal=record.normal,
            batch_size=settings.batch_size,
        )

    # We can't see whether a user's function has changed.
    evaluation = score() if builder else stored_or_scored(record, test, betas, score)
    if only := evaluation.only_answer():
        progress.warn(f"The model calls every image {only}. Train it for more --epochs, or at a lower --lr.")
    return EvaluateResult(**vars(evaluation))


def _betas(settings: EvaluateSettings) -> list[float]:
    return list(settings.betas) if isinstance(settings.betas, Sequence) else [settings.betas]
