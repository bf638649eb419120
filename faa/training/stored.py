"""A trained model in its run folder."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import safetensors.torch
from pydantic import TypeAdapter

from faa.data.decoding import Decoding
from faa.devices import pick_device
from faa.errors import InputError
from faa.models.architecture import Architecture, ModelBuilder
from faa.models.classifier import Classifier, fold_film
from faa.storage import read_stored
from faa.training.choice import STOPS, Choice
from faa.training.record import REMEDY, TrainRecord

WEIGHTS = "model.safetensors"  # written last, so it marks a finished training
CHOICE = "choice.json"


def read_choice(file: Path) -> Choice:
    return read_stored(file, Choice, REMEDY)


def load_model(run: str | os.PathLike[str], *, model: ModelBuilder | None = None, device: str = "auto") -> Classifier:
    """Load a trained model in evaluation mode. One that your own function built needs that function again."""
    record = TrainRecord.read(run)
    if not (record.folder / WEIGHTS).exists():
        raise InputError(f"The training in {run} hasn't finished, so it has no model. Run its `faa train` again.")
    stored = record.architecture
    if str(stored["model"]).startswith("custom-") and model is None:
        raise InputError(
            f"{run} holds a network of your own. Open it from Python, with model=<the function that builds it>."
        )
    try:
        classifier = TypeAdapter(Architecture).validate_python(stored | {"model": model or stored["model"]}).build()
        weights = safetensors.torch.load_file(record.folder / WEIGHTS)
        classifier.chosen_beta = record.beta
        if classifier.dial and record.version == 1:  # FiLM sat inside the network, and no β was chosen
            weights = {name.replace("network.film.", "film."): value for name, value in weights.items()}
        elif classifier.dial:
            classifier.chosen_beta = read_choice(record.folder / CHOICE).beta
        classifier.load_state_dict(weights)
    except (ValueError, safetensors.SafetensorError, RuntimeError, FileNotFoundError) as error:
        raise InputError(f"The model in {run} is damaged, or doesn't fit its run.json: {error}") from error
    return classifier.to(pick_device(device)).eval()


def betas_to_score(model: Classifier, asked: Sequence[float] = ()) -> list[float]:
    """Those that were asked for, if the model has them, or else stops all along its dial."""
    if model.dial is None:
        fixed = model.chosen_beta or 0.0
        if set(asked) - {fixed}:
            raise InputError(
                f"This model was trained at β = {fixed:g}, and has no dial. Drop --beta, or train with --yoto."
            )
        return [fixed]
    for beta in asked:
        if not 0 <= beta <= 1:
            raise InputError(f"--beta {beta}: β runs from 0 (plain) to 1 (inverse class frequency).")
    return sorted(set(asked)) or model.dial.stops(STOPS)


class Fixed(NamedTuple):
    model: Classifier
    classes: list[str]
    decoding: Decoding


def load_fixed(run: str | os.PathLike[str], beta: float | None, *, model: ModelBuilder | None, device: str) -> Fixed:
    """A run's model with `beta`, or else its chosen β, folded in."""
    classifier = load_model(run, model=model, device=device)
    record = TrainRecord.read(run)
    if beta is not None:
        betas_to_score(classifier, [beta])
    return Fixed(fold_film(classifier, beta), record.classes, record.decoding)
