"""The way from a policy to the data set that it was searched on."""

import os
from contextlib import suppress
from pathlib import Path

from faa.augment.baselines import Augmentation
from faa.augment.policy import Policy
from faa.data.opening import path_of
from faa.data.readers.named import NAMES
from faa.data.settings import REMEMBERED, AnnotatedSettings, DatasetLike, DataSettings
from faa.errors import ONLY_CLASSIFIERS, InputError


def dataset_behind[S: DataSettings](augmentation: Augmentation, settings: S) -> tuple[DatasetLike, S]:
    """The data set that a policy was searched on, and how it was read, as far as `settings` don't say."""
    searched = augmentation.policy.provenance.get("dataset") if augmentation.policy else None
    source = searched.get("source") if isinstance(searched, dict) else None
    if not searched or not isinstance(source, str):
        raise InputError(f"The {augmentation.name} policy doesn't say which data set it is for. Pass --dataset.")
    settings = settings.or_else({name: searched.get(name) for name in (*REMEMBERED, "fit", "imbalance")})
    if isinstance(masks := searched.get("masks"), str) and augmentation.file:
        if not isinstance(settings, AnnotatedSettings):
            raise InputError(f"The policy was searched on masks. {ONLY_CLASSIFIERS}")
        settings = settings.or_else({"masks": augmentation.file.resolve().parent / masks})
    if source in NAMES:
        return source, settings
    if not augmentation.file or not (path := augmentation.file.resolve().parent / source).exists():
        raise InputError(
            f"The policy was searched on {source}, relative to its file, but that isn't there. Pass --dataset."
        )
    return path, settings


def target_behind(augmentation: Augmentation) -> Path | None:
    """Where the images are that a policy file was matched to."""
    target = augmentation.policy.provenance.get("target") if augmentation.policy else None
    source = target.get("source") if isinstance(target, dict) else None
    return augmentation.file.resolve().parent / source if augmentation.file and isinstance(source, str) else None


def reference_to(dataset: DatasetLike, policy_file: Path) -> str | None:
    """How `faa train` finds the data set again: its name, or its path from the policy file."""
    if given := path_of(dataset):
        path = relative_path(given, Path(os.path.realpath(policy_file)).parent)
        return path if path.startswith(".") or Path(path).is_absolute() else f"./{path}"
    return dataset if isinstance(dataset, str) else None


def relative_path(path: Path, folder: Path) -> str:
    """Return the path from `folder`, or the absolute one if there is none, as between two Windows drives."""
    target = os.path.realpath(path)
    with suppress(ValueError):
        target = os.path.relpath(target, os.path.realpath(folder))
    return Path(target).as_posix()


def moved_to(augmentation: Augmentation, file: Path) -> Policy:
    """Return the policy with its paths to the data set and the target relative to `file`."""
    assert augmentation.policy
    policy = augmentation.policy.model_copy(deep=True)
    with suppress(InputError):  # there was no way to begin with
        dataset, _ = dataset_behind(augmentation, DataSettings())
        policy.provenance["dataset"]["source"] = reference_to(dataset, file)
    if target := target_behind(augmentation):
        policy.provenance["target"]["source"] = reference_to(target, file)
    return policy
