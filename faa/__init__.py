"""Find the right image augmentation for a data set, and train a classifier that copes with rare classes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from faa.errors import InputError, RunError

if TYPE_CHECKING:
    from faa.augment.adapters import to_albumentations
    from faa.augment.files import load_policy, save_policy
    from faa.augment.policy import Policy, Step
    from faa.augment.transform import PolicyTransform
    from faa.commands.audit import audit_labels
    from faa.commands.compare import compare_policy
    from faa.commands.compare_runs import compare_runs
    from faa.commands.evaluate import evaluate
    from faa.commands.export import export_model
    from faa.commands.load import load_model
    from faa.commands.predict import predict_files
    from faa.commands.search import search_policy
    from faa.commands.show import show_policy
    from faa.commands.train import train_model
    from faa.models.classifier import fold_film
    from faa.parallel.cluster import confine_ray

__version__ = "0.4.0"
__all__ = [
    "InputError",
    "Policy",
    "PolicyTransform",
    "RunError",
    "Step",
    "audit_labels",
    "compare_policy",
    "compare_runs",
    "confine_ray",
    "evaluate",
    "export_model",
    "fold_film",
    "load_model",
    "load_policy",
    "predict_files",
    "save_policy",
    "search_policy",
    "show_policy",
    "to_albumentations",
    "train_model",
]

# Imported on first use: `faa --help` needs no torch, and a DataLoader worker needs no HyperOpt.
_HOMES = {
    "Policy": "augment.policy",
    "PolicyTransform": "augment.transform",
    "Step": "augment.policy",
    "audit_labels": "commands.audit",
    "compare_policy": "commands.compare",
    "compare_runs": "commands.compare_runs",
    "confine_ray": "parallel.cluster",
    "evaluate": "commands.evaluate",
    "export_model": "commands.export",
    "fold_film": "models.classifier",
    "load_model": "commands.load",
    "load_policy": "augment.files",
    "predict_files": "commands.predict",
    "save_policy": "augment.files",
    "search_policy": "commands.search",
    "show_policy": "commands.show",
    "to_albumentations": "augment.adapters",
    "train_model": "commands.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'faa' has no attribute {name!r}")
    return getattr(import_module(f"faa.{_HOMES[name]}"), name)
