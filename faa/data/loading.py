"""From `--dataset` and the flags that go with it to training and test images."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import platformdirs
from pydantic import AfterValidator, Field
from torch.utils.data import Dataset

from faa.data.folders import holds_images, read_folder
from faa.data.images import Images, Indices, Source
from faa.data.named import NAMES, read_named
from faa.data.splits import check_imbalance, hold_out, proportional_subset, thin
from faa.data.torch_dataset import read_dataset
from faa.errors import InputError
from faa.progress import Progress
from faa.settings import Count, Settings

DatasetLike = str | os.PathLike[str] | Dataset[Any] | Source
TEST_SHARE = 0.2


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
            f"({f'{low:,} to ' if low < high else ''}{high:,} each), and {len(self.test):,} "
            f"{'held out for testing' if self.test_is_drawn else 'test images'}."
        )


def folder_of(dataset: DatasetLike) -> Path | None:
    """The folder that `dataset` gives by its path; None for a name or a torch Dataset."""
    return Path(dataset) if isinstance(dataset, str | os.PathLike) and dataset not in NAMES else None


def name_of(dataset: DatasetLike) -> str:
    if folder := folder_of(dataset):
        return folder.resolve().name
    return dataset if isinstance(dataset, str) else type(dataset).__name__.lower()


def read_source(dataset: DatasetLike, settings: DataSettings, progress: Progress, largest: int = 64) -> Source:
    """Decode a data set. With no `image_size`, images keep their typical size, up to `largest`."""
    if isinstance(dataset, Source):
        return dataset
    if not isinstance(dataset, str | os.PathLike):
        return read_dataset(dataset, settings.image_size, largest)
    folder = folder_of(dataset)
    if folder is None:
        data_dir = Path(settings.data_dir or os.environ.get("FAA_DATA") or platformdirs.user_cache_dir("faa"))
        folder = data_dir.expanduser() / dataset
        if not holds_images(folder):
            return read_named(str(dataset), folder.parent, settings.image_size)
    if not folder.is_dir():
        raise InputError(f"--dataset {dataset} is not a folder. Give an image folder, or one of {', '.join(NAMES)}.")
    return read_folder(folder, settings.image_size, largest, settings.skip_broken, progress)


def load_data(dataset: DatasetLike, settings: DataSettings, progress: Progress, largest: int = 64) -> Data:
    """Decode and split a data set.

    These draws ignore `--seed`, so that every command and every seed sees the same training and test images.
    """
    classes, splits = read_source(dataset, settings, progress, largest)
    train, test = splits["train"], splits.get("test")
    if empty := _names(classes, train.counts(len(classes)) == 0):
        raise InputError(f"These classes have no training images: {empty}. Add some, or remove the classes.")
    _report_copies(train, test, progress)
    if test is None:
        kept, held = hold_out(train.labels, train.originals(), TEST_SHARE, np.random.default_rng(0))
        train, test = train[kept], train[held]
    if settings.imbalance:
        train = train[thin(train.labels, settings.imbalance, np.random.default_rng(1))]
    if settings.subset:
        if settings.subset < 2 * len(classes):
            raise InputError(f"--subset {settings.subset} is too small for {len(classes)} classes. Allow two for each.")
        train = train[proportional_subset(train.labels, settings.subset, np.random.default_rng(2))]
    data = Data(name_of(dataset), classes, train, splits.get("validation"), test, "test" not in splits, settings)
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
