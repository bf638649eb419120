"""Finding the data set that a policy was searched on."""

from faa.augment.baselines import Augmentation
from faa.data.loading import DatasetLike, DataSettings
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
