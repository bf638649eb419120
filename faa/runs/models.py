"""A trained model in its run folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import safetensors.torch
from pydantic import TypeAdapter

from faa import __version__
from faa.data.decode.decoding import Decoding
from faa.devices import pick_device
from faa.errors import InputError
from faa.models.architecture import Architecture
from faa.models.classifier import WEIGHTS, Classifier
from faa.models.registry import ModelBuilder
from faa.recall import RecallTarget
from faa.runs import choice
from faa.runs.choice import BetaChoice
from faa.runs.record import TrainRecord
from faa.runs.upgrade import upgraded_weights
from faa.settings import PathLike

VALIDATION = "validation.safetensors"  # the logits on which its β, threshold and temperature were set


def files_of_model(run: PathLike) -> list[Path]:
    return [Path(run, name) for name in ("run.json", choice.FILE, VALIDATION, WEIGHTS)]


def check_model(record: TrainRecord, builder: ModelBuilder | None) -> None:
    if not (record.folder / WEIGHTS).exists():
        anew = "" if record.faa == __version__ else " with a new --run, since another version of faa began this one"
        raise InputError(
            f"The training in {record.folder} hasn't finished, so it has no model. Run its `faa train` again{anew}."
        )
    if record.has_custom_network and builder is None:
        raise InputError(
            f"{record.folder} holds your own network. Open it from Python, with model=<the function that builds it>."
        )


def architecture_of(record: TrainRecord, builder: ModelBuilder | None) -> Architecture:
    stored = record.architecture
    fields = {"model": builder or stored["model"], "beta_range": stored.get("dial"), "weights": None}
    return TypeAdapter(Architecture).validate_python(stored | fields)


def read_model(run: PathLike, builder: ModelBuilder | None, device: str) -> Classifier:
    """Load a run's model, in evaluation mode."""
    record = TrainRecord.read(run)
    check_model(record, builder)
    try:
        classifier = architecture_of(record, builder).build()
        weights = safetensors.torch.load_file(record.folder / WEIGHTS)
        classifier.views = tuple(record.views)
        classifier.chosen_beta = record.beta
        if classifier.beta_range and record.has_beta_choice:
            classifier.chosen_beta = BetaChoice.read(record.folder).beta
        classifier.load_state_dict(upgraded_weights(weights, record.version, len(record.classes)))
    except (ValueError, safetensors.SafetensorError, RuntimeError, FileNotFoundError) as error:
        raise InputError(f"The model in {record.folder} is damaged, or doesn't fit its run.json: {error}") from error
    return classifier.to(pick_device(device)).eval()


def betas_to_score(model: Classifier, asked: Sequence[float] = ()) -> list[float]:
    """Return the values of β that were `asked` for, if the model has them, or else its β grid."""
    if model.beta_range is None:
        fixed = model.chosen_beta or 0.0
        if set(asked) - {fixed}:
            raise InputError(
                f"This model was trained at β = {fixed:g}, which can't be changed. Drop --beta, or train with --yoto."
            )
        return [fixed]
    for beta in asked:
        if not 0 <= beta <= 1:
            raise InputError(f"--beta {beta}: β runs from 0 (plain) to 1 (most in favour of rare classes).")
    return sorted(set(asked)) or model.beta_range.grid()


class FoldedModel(NamedTuple):
    model: Classifier
    classes: list[str]
    decoding: Decoding
    target: RecallTarget | None
    licence: str | None
