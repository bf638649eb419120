"""The way from a policy to the data set that it was searched on."""

import os
from contextlib import suppress
from pathlib import Path

from faa.augment.baselines import Augmentation
from faa.augment.policy import Policy
from faa.data.loading import DatasetLike, DataSettings, path_of
from faa.data.named import NAMES
from faa.errors import InputError


def dataset_behind(augmentation: Augmentation, settings: DataSettings) -> tuple[DatasetLike, DataSettings]:
    """The data set that a policy was searched on, and its imbalance unless `settings` has one."""
    searched = augmentation.policy.provenance.get("dataset") if augmentation.policy else None
    source = searched.get("source") if isinstance(searched, dict) else None
    if not searched or not isinstance(source, str):
        raise InputError(f"The {augmentation.name} policy doesn't say which data set it is for. Pass --dataset.")
    imbalance = settings.imbalance or searched.get("imbalance")
    settings = DataSettings(**settings.model_dump(exclude={"imbalance"}), imbalance=imbalance)
    if source in NAMES:
        return source, settings
    if not augmentation.file or not (path := augmentation.file.resolve().parent / source).exists():
        raise InputError(
            f"The policy was searched on {source}, relative to its file, but that isn't there. Pass --dataset."
        )
    return path, settings


def reference_to(dataset: DatasetLike, policy_file: Path) -> str | None:
    """How `faa train` finds the data set again: its name, or its path from the policy file."""
    if given := path_of(dataset):
        path = Path(os.path.relpath(given.resolve(), policy_file.resolve().parent)).as_posix()
        return path if path.startswith(".") else f"./{path}"
    return dataset if isinstance(dataset, str) else None


def moved_to(augmentation: Augmentation, file: Path) -> Policy:
    """Its policy, with a way to the data set that holds from `file`."""
    assert augmentation.policy
    policy = augmentation.policy.model_copy(deep=True)
    with suppress(InputError):  # there was no way to begin with
        dataset, _ = dataset_behind(augmentation, DataSettings())
        policy.provenance["dataset"]["source"] = reference_to(dataset, file)
    return policy
