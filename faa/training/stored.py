"""A trained model in its run folder."""

import os
from pathlib import Path

import safetensors.torch
from pydantic import TypeAdapter, ValidationError

from faa.devices import pick_device
from faa.errors import InputError
from faa.models.architecture import MODELS, Architecture, ModelBuilder
from faa.models.classifier import Classifier
from faa.runs import Run
from faa.training.choice import Choice

WEIGHTS = "model.safetensors"  # written last, so it marks a finished training
CHOICE = "choice.json"


def read_choice(file: Path) -> Choice:
    return TypeAdapter(Choice).validate_json(file.read_bytes())


def load_model(run: str | os.PathLike[str], *, model: ModelBuilder | None = None, device: str = "auto") -> Classifier:
    """Load a trained model in evaluation mode. One that your own function built needs that function again."""
    folder = Run.open("train", run)
    if not (folder.path / WEIGHTS).exists():
        raise InputError(f"The training in {run} hasn't finished, so it has no model. Run its `faa train` again.")
    stored = folder.settings["architecture"]
    if stored["model"] not in MODELS and model is None:
        raise InputError(
            f"{run} holds a network of your own. Open it from Python, with model=<the function that builds it>."
        )
    try:
        classifier = TypeAdapter(Architecture).validate_python(stored | {"model": model or stored["model"]}).build()
        weights = safetensors.torch.load_file(folder.path / WEIGHTS)
        classifier.chosen_beta = folder.settings["beta"]
        if classifier.dial and folder.version == 1:  # FiLM sat inside the network, and no β was chosen
            weights = {name.replace("network.film.", "film."): value for name, value in weights.items()}
        elif classifier.dial:
            classifier.chosen_beta = read_choice(folder.path / CHOICE).beta
        classifier.load_state_dict(weights)
    except (ValidationError, safetensors.SafetensorError, RuntimeError, FileNotFoundError) as error:
        raise InputError(f"The model in {run} is damaged, or doesn't fit its run.json: {error}") from error
    return classifier.to(pick_device(device)).eval()
