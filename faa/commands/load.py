"""A trained model, for a program of the user's."""

from faa.commands.results import builder_for
from faa.models.classifier import Classifier
from faa.models.registry import ModelBuilder
from faa.runs.models import read_model
from faa.settings import PathLike


def load_model(run: PathLike, *, model: ModelBuilder | None = None, device: str = "auto") -> Classifier:
    """Load a run's model in evaluation mode. One that your own function built needs that function again."""
    return read_model(run, builder_for(run, model), str(device))
