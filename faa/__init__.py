"""Find the right image augmentation for a data set, and train a classifier that copes with rare classes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from faa.errors import InputError, RunError

if TYPE_CHECKING:
    from faa.api import compare_policy, search_policy, train_model
    from faa.augment.files import load_policy, save_policy
    from faa.augment.policy import Policy, Step
    from faa.augment.transform import PolicyTransform
    from faa.export.run import export_model
    from faa.models.classifier import fold_film
    from faa.training.evaluation import evaluate
    from faa.training.prediction import predict_files
    from faa.training.stored import load_model

__version__ = "0.3.0"
__all__ = [
    "InputError",
    "Policy",
    "PolicyTransform",
    "RunError",
    "Step",
    "compare_policy",
    "evaluate",
    "export_model",
    "fold_film",
    "load_model",
    "load_policy",
    "predict_files",
    "save_policy",
    "search_policy",
    "train_model",
]

# Imported on first use: `faa --help` needs no torch, and a DataLoader worker needs no HyperOpt.
_HOMES = {
    "Policy": "augment.policy",
    "PolicyTransform": "augment.transform",
    "Step": "augment.policy",
    "compare_policy": "api",
    "evaluate": "training.evaluation",
    "export_model": "export.run",
    "fold_film": "models.classifier",
    "load_model": "training.stored",
    "load_policy": "augment.files",
    "predict_files": "training.prediction",
    "save_policy": "augment.files",
    "search_policy": "api",
    "train_model": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'faa' has no attribute {name!r}")
    return getattr(import_module(f"faa.{_HOMES[name]}"), name)
