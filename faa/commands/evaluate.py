"""`faa eval`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from faa.commands.results import TrainResult, builder_for
from faa.commands.settings import EvaluateSettings
from faa.commands.signatures import takes
from faa.evaluation.sweep import Evaluation, score_model
from faa.report import plots
from faa.report.evaluation import evaluation_plot
from faa.runs.folder import digest
from faa.runs.models import betas_to_score, read_model
from faa.runs.record import TrainRecord
from faa.runs.test_images import TestImages, find_test_images
from faa.storage import check_writable, write_json


@takes(EvaluateSettings)
def evaluate(settings: EvaluateSettings) -> Evaluation:
    """Score a trained model on its test images, at `betas` or else all along its dial."""
    return _score(settings)


def evaluate_and_store(settings: EvaluateSettings) -> tuple[Evaluation, Path]:
    """Also write the figures and their plot into the run folder. Returns the plot's file."""
    folder = TrainRecord.read(settings.run).folder
    check_writable(folder)
    evaluation = _score(settings)
    asked = [_betas(settings) or None, settings.dataset]
    plot = folder / (f"eval-{digest(asked)}.png" if any(asked) else "eval.png")
    write_json(plot.with_suffix(".json"), evaluation.record())
    plots.save(evaluation_plot(evaluation), plot)
    return evaluation, plot


def _score(settings: EvaluateSettings) -> Evaluation:
    run = settings.run
    classifier = read_model(run, builder_for(run, settings.model), settings.device)
    betas = betas_to_score(classifier, _betas(settings))
    record = TrainRecord.read(run)
    if isinstance(run, TrainResult) and settings.dataset is None:
        test = TestImages(run.data.test, len(run.data.left_out))
    else:
        test = find_test_images(record, settings.dataset, settings, settings.progress)
    counts = np.array(record.counts)
    return score_model(
        classifier,
        test,
        record.classes,
        counts,
        settings.progress,
        betas=betas,
        normal=record.normal,
        batch_size=settings.batch_size,
    )


def _betas(settings: EvaluateSettings) -> list[float]:
    return list(settings.betas) if isinstance(settings.betas, Sequence) else [settings.betas]
