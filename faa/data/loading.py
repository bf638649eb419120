"""From `--dataset` and the flags that go with it to training and test images."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import platformdirs
from pydantic import AfterValidator, Field
from torch.utils.data import Dataset

from faa.data.decoding import Sides, report_broken
from faa.data.files import read_files
from faa.data.folders import holds_images, list_folder
from faa.data.held_out import draw_test
from faa.data.images import Images, Indices, Source
from faa.data.manifest import list_manifest
from faa.data.named import NAMES, read_named
from faa.data.splits import check_imbalance, proportional_subset, thin
from faa.data.torch_dataset import read_dataset
from faa.errors import InputError
from faa.progress import Progress
from faa.settings import Count, Settings

DatasetLike = str | os.PathLike[str] | Dataset[Any] | Source
THUMBNAILS = Sides(1, 32)  # enough for a search


class DataSettings(Settings):
    data_dir: Path | None = None
    image_size: Annotated[int, Field(ge=4, le=1024)] | None = None
    imbalance: Annotated[str, AfterValidator(check_imbalance)] | None = None
    subset: Count | None = None
    skip_broken: bool = False

    @classmethod
    def take_from(cls, options: dict[str, Any], **defaults: Any) -> Self:
        """Remove the data settings from a function's keyword arguments."""
        return cls(**defaults | {name: options.pop(name) for name in cls.model_fields if name in options})


@dataclass(frozen=True)
class Data:
    name: str
    classes: tuple[str, ...]
    train: Images
    validation: Images | None
    test: Images
    test_is_drawn: bool  # the source has no test split, so we held one out
    settings: DataSettings

    @property
    def counts(self) -> Indices:
        return self.train.counts(len(self.classes))

    @property
    def image_size(self) -> int:
        return int(self.train.pixels.shape[-1])

    def record(self) -> dict[str, Any]:
        """What identifies the training images, wherever they are stored."""
        return {
            "name": self.name,
            "fingerprint": self.train.fingerprint(),
            "images": len(self.train),
            "image_size": self.image_size,
            "imbalance": self.settings.imbalance,
            "subset": self.settings.subset,
        }

    def summary(self) -> str:
        low, high = self.counts.min(), self.counts.max()
        return (
            f"{self.name}{f' ({self.settings.imbalance})' if self.settings.imbalance else ''}: {len(self.train):,} "
            f"training images at {self.image_size} px in {len(self.classes)} classes "
            f"({f'{low:,} to ' if low < high else ''}{high:,} each), "
            f"{f'{len(self.validation):,} for validation, ' if self.validation else ''}and {len(self.test):,} "
            f"{'held out for testing' if self.test_is_drawn else 'test images'}."
        )


def path_of(dataset: DatasetLike) -> Path | None:
    """The folder or manifest that `dataset` gives by its path; None for a name or a torch Dataset."""
    return Path(dataset) if isinstance(dataset, str | os.PathLike) and dataset not in NAMES else None


def name_of(dataset: DatasetLike) -> str:
    if path := path_of(dataset):
        return path.stem if path.is_file() else path.resolve().name
    return dataset if isinstance(dataset, str) else type(dataset).__name__.lower()


def _location(dataset: DatasetLike, settings: DataSettings) -> Path:
    data_dir = Path(settings.data_dir or os.environ.get("FAA_DATA") or platformdirs.user_cache_dir("faa"))
    return path_of(dataset) or data_dir.expanduser() / name_of(dataset)


def read_source(dataset: DatasetLike, settings: DataSettings, progress: Progress, sides: Sides) -> Source:
    """Decode a data set. With no `image_size`, images keep their typical size as far as `sides` allows."""
    sides = Sides(settings.image_size, settings.image_size) if settings.image_size else sides
    if isinstance(dataset, Source):
        return dataset
    if not isinstance(dataset, str | os.PathLike):
        return read_dataset(dataset, sides)
    path = _location(dataset, settings)
    if not path_of(dataset) and not holds_images(path):
        return read_named(str(dataset), path.parent, sides)
    if dataset == "" or not (path.is_dir() or path.is_file()):
        raise InputError(f"--dataset {dataset} is not a folder or a CSV file. Give one, or one of {', '.join(NAMES)}.")
    return read_files(path, list_folder(path, progress) if path.is_dir() else list_manifest(path), sides, progress)


def load_data(dataset: DatasetLike, settings: DataSettings, progress: Progress, sides: Sides = THUMBNAILS) -> Data:
    """Decode and split a data set.

    These draws ignore `--seed`, so that every command and every seed sees the same training and test images.
    """
    source = read_source(dataset, settings, progress, sides)
    report_broken(source.broken, settings.skip_broken, progress)
    classes, (train, validation, test) = source.classes, map(source.splits.get, ("train", "validation", "test"))
    assert train is not None
    if empty := _names(classes, train.counts(len(classes)) == 0):
        raise InputError(f"These classes have no training images: {empty}. Add some, or remove the classes.")
    _report_copies(train, test, progress)
    if test is None:
        train, test = draw_test(train, _location(dataset, settings))
    if validation:
        elsewhere = {*train.hashes(), *test.hashes()}
        fresh = np.flatnonzero([key not in elsewhere for key in validation.hashes()])
        if copies := len(validation) - len(fresh):
            progress.warn(f"{copies:,} validation image(s) are also training or test images, and won't choose β.")
        validation = validation[fresh] or None
    if settings.imbalance:
        train = train[thin(train.labels, settings.imbalance, np.random.default_rng(1))]
    if settings.subset:
        if settings.subset < 2 * len(classes):
            raise InputError(f"--subset {settings.subset} is too small for {len(classes)} classes. Allow two for each.")
        train = train[proportional_subset(train.labels, settings.subset, np.random.default_rng(2))]
    data = Data(name_of(dataset), classes, train, validation, test, "test" not in source.splits, settings)
    progress.say(data.summary())
    if single := _names(classes, data.counts == 1):
        progress.warn(f"Only one training image of: {single}. It stays in training, and is never held out.")
    return data


def _names(classes: tuple[str, ...], chosen: np.ndarray) -> str:
    return ", ".join(classes[index] for index in np.flatnonzero(chosen))


def _report_copies(train: Images, test: Images | None, progress: Progress) -> None:
    distinct = set(train.hashes())
    if copies := len(train) - len(distinct):
        progress.say(f"{copies:,} image(s) are copies of others. Splits that faa draws keep copies on one side.")
    if test is not None and (leaked := sum(key in distinct for key in test.hashes())):
        progress.warn(f"{leaked:,} test image(s) are also in the training split, which flatters test figures.")
