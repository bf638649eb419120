"""A run's trained model: as it is stored, or with another β and recall target."""

from faa.commands.results import builder_for
from faa.commands.settings import UsesModel
from faa.errors import InputError
from faa.evaluation.calibration import calibrate, threshold_note
from faa.evaluation.logits import Logits
from faa.models.classifier import Classifier, fold_film
from faa.models.registry import ModelBuilder
from faa.recall import RecallTarget
from faa.runs.models import VALIDATION, FoldedModel, betas_to_score, read_model
from faa.runs.record import TrainRecord
from faa.settings import PathLike
from faa.storage import RETRAIN


def load_model(run: PathLike, *, model: ModelBuilder | None = None, device: str = "auto") -> Classifier:
    """Load a run's model in evaluation mode. One that your own function built needs that function again."""
    return read_model(run, builder_for(run, model), str(device))


def load_folded(settings: UsesModel, beta: float | None, device: str) -> FoldedModel:
    """A run's model with `beta`, or else its chosen β, folded in."""
    progress = settings.progress
    model = load_model(settings.run, model=settings.model, device=device)
    record = TrainRecord.read(settings.run)
    if beta is not None:
        betas_to_score(model, [beta])
    if beta is not None and model.beta_range and model.beta_range.nearest(beta) != beta:
        asked, beta = beta, model.beta_range.nearest(beta)
        progress.say(f"β = {asked:g} is beyond this model's range, so it is set to {beta:.12g}.")
    target = set_recall_target(model, record, settings, model.chosen_beta if beta is None else beta)
    return FoldedModel(fold_film(model, beta), record.classes, record.decoding, target, record.licence)


def validation_logits(record: TrainRecord) -> Logits | None:
    file = record.folder / VALIDATION
    return Logits.read(file, RETRAIN) if file.exists() else None


def set_recall_target(
    model: Classifier, record: TrainRecord, settings: UsesModel, beta: float | None
) -> RecallTarget | None:
    """Set the threshold for a target that `settings` ask for, at `beta`. Return the target that the model then has."""
    stored = record.recall_target
    target = settings.recall_target(stored)
    if target is None:
        if stored and beta != model.chosen_beta:
            settings.progress.warn(
                f"The threshold for {stored.label} was set at β = {model.chosen_beta:.12g}, and at {beta:.12g} it "
                f"finds another share. To set it at this β, pass {stored.flags}."
            )
        return stored
    validation = validation_logits(record)
    if validation is None or beta is None:
        raise InputError(f"{target.flags} needs validation logits, and {record.folder} has none. Train with --folds 5.")
    remedy = f"Ask for a lower share, or {'add images' if record.folds else 'train with --folds 5'}."
    settings.progress.say(threshold_note(validation.labels, validation.clusters, record.classes, target, remedy))
    calibrate(model, validation, beta, record.classes, target)
    return target
