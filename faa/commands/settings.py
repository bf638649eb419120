"""Each command's settings: those of the packages that it uses, and its own inputs and outputs."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from faa.augment.settings import AugmentSettings, PolicyLike
from faa.budget import BudgetSettings
from faa.data.settings import AnnotatedSettings, DatasetLike, DataSettings, FileSettings, LayoutSettings, Task
from faa.errors import ONLY_CLASSIFIERS, InputError
from faa.parallel.settings import WorkerSettings
from faa.progress import Progress
from faa.recall import RecallSettings
from faa.search.settings import AlgorithmSettings
from faa.settings import ARGUMENT, NOT_IDENTITY, PYTHON_ONLY, AsGiven, Count, Few, Location, PathLike, Seed, Settings
from faa.training.recipes import Recipe
from faa.training.settings import Device, Model, ModelSettings, TrainingSettings, Weights

_DATASET = (
    "cifar10, cifar100, svhn, fashion-mnist, digits, a folder of images, a CSV file or an .npz file. "
    "From Python, also a Dataset or arrays."
)
_POLICYS_DATASET = f"{_DATASET} By default the one that the policy was searched on."
_POLICY = "A policy file, a shipped policy's name, or a baseline: none, crop, crop-flip, trivial, random, wide."
_STAND_IN_EPOCHS = 50
_SUBSET = DataSettings.model_fields["subset"].description


def _as_list(betas: Any) -> Any:
    """Convert an array or a tensor to a list."""
    return betas.tolist() if hasattr(betas, "tolist") else betas


def _as_paths(paths: Any) -> Any:
    paths = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise ValueError("give files or folders")
    return paths


def _refuse_masks(folder: str | None) -> None:
    if folder:
        raise ValueError(ONLY_CLASSIFIERS)


class _Command(Settings):
    progress: Annotated[Progress, BeforeValidator(lambda given: given or Progress()), PYTHON_ONLY, NOT_IDENTITY] = (
        Progress()
    )
    """Receives messages and progress. By default, messages go to the `faa` logger."""


class _WritesRun(_Command):
    panel = "Run"

    run: Location = None
    """The run folder. By default runs/<command>-<dataset>-<digest of the settings>."""


class UsesModel(RecallSettings, _Command):
    panel = "Options"

    run: Annotated[PathLike, AsGiven, ARGUMENT] = Field(kw_only=False)
    """A folder that `faa train` wrote. From Python, also what `train_model` returns."""
    model: Annotated[Callable[[int], Any] | None, PYTHON_ONLY] = None
    """The function that built the network, if it is one of your own."""


class _OnDevice(Settings):
    device: Device = Field(default="auto", description=ModelSettings.model_fields["device"].description)


class InspectSettings(DataSettings, _Command):
    panel = "Options"

    dataset: DatasetLike = Field(kw_only=False, description=_DATASET)
    out: Location = None
    """Where to write the contact sheet. By default runs/inspect-<dataset>.png."""


class SearchSettings(AlgorithmSettings, AnnotatedSettings, WorkerSettings, _WritesRun):
    panel = "Options"

    dataset: Annotated[DatasetLike, NOT_IDENTITY] = Field(kw_only=False, description=_DATASET)
    out: Location = None
    """Where to write the policy. By default policies/<dataset>.json."""
    model: Model = None
    """One of faa's networks, by default small, or a timm name. From Python, also a trained nn.Module."""
    subset: Count | None = Field(default=4000, description=_SUBSET)
    target: Location = None
    """A folder of unlabelled images from where the model will be used. The policy makes yours look like them."""
    preprocess: Annotated[Callable[[Any], Any] | None, PYTHON_ONLY, NOT_IDENTITY] = None
    """With a trained nn.Module as model: takes float images (n, C, H, W) from 0 to 1 to that network's input."""
    layer: Annotated[str | None, Field(min_length=1), PYTHON_ONLY, NOT_IDENTITY] = None
    """The name of that network's module whose output serves as features. By default one in its middle."""

    @property
    def has_trained_network(self) -> bool:
        return hasattr(self.model, "state_dict")

    def for_task(self, task: Task) -> Self:
        """Add `pretrained` for other targets than classes, since fold models are classifiers."""
        if task == "classes":
            return self
        if self.target or not self._has_default_objective:
            raise InputError("--target, --preset and --objective are for images with one class each. Drop them.")
        if self.network.pretrained:
            return self
        if callable(self.model):
            raise InputError("For other targets than classes, give a trained network as model, and not a function.")
        given: dict[str, Any] = {name: getattr(self, name) for name in self.model_fields_set} | {"pretrained": True}
        return type(self)(**given)

    @property
    def _has_default_objective(self) -> bool:
        return self.preset == "default" and self.objective == "refit-gain"

    @model_validator(mode="before")
    @classmethod
    def _with_a_frozen_copy(cls, values: dict[str, Any]) -> dict[str, Any]:
        model: Any = values.get("model")
        if isinstance(model, Mapping) or (isinstance(model, str) and model.endswith((".pt", ".pth"))):
            raise ValueError("Load those weights into your network, and pass that nn.Module as model, from Python.")
        if not hasattr(model, "state_dict"):
            return values
        from faa.models.trained import Trained

        copy = model if isinstance(model, Trained) else Trained(model, values.get("preprocess"), values.get("layer"))
        return values | {"model": copy}

    @model_validator(mode="after")
    def _one_objective(self) -> Self:
        if self.target and not self._has_default_objective:
            raise ValueError("--target has an objective of its own. Drop it, or --preset and --objective.")
        if not self.has_trained_network:
            if self.preprocess or self.layer:
                raise ValueError("preprocess and layer are those of a trained network. Pass that as model.")
        elif self.target or self.pretrained or self.weights or not self._has_default_objective:
            raise ValueError("With a trained network as model, drop target, preset, objective, pretrained and weights.")
        return self


class ShowSettings(AugmentSettings, AnnotatedSettings, _Command):
    panel = "Options"

    policy: Annotated[PolicyLike, ARGUMENT] = Field(kw_only=False, description=_POLICY)
    dataset: DatasetLike = Field(default=None, kw_only=False, description=_POLICYS_DATASET)
    out: Location = None
    """Where to write the picture. By default runs/show-<policy>-<dataset>.png."""
    seed: Seed = 0
    """Picks the images and the draws."""


class CompareSettings(ModelSettings, AugmentSettings, DataSettings, WorkerSettings, _WritesRun):
    panel = "Options"

    dataset: Annotated[DatasetLike, NOT_IDENTITY] = Field(default=None, kw_only=False, description=_POLICYS_DATASET)
    policy: Annotated[PolicyLike | None, NOT_IDENTITY] = Field(default=None, kw_only=False, description=_POLICY)
    seeds: Annotated[Few, NOT_IDENTITY] = 3
    """Trainings of each arm."""
    subset: Count | None = Field(default=4000, description=_SUBSET)

    def recipe(self, images: int) -> Recipe:
        """Return the recipe. The `small` proxy network gets half of the usual epochs."""
        if self.network.name == "small" and self.epochs is None:
            return self.model_copy(update={"epochs": _STAND_IN_EPOCHS}).recipe(images)
        return super().recipe(images)

    def identity(self) -> dict[str, Any]:
        """Leave out the seed and the augmentation, which name each training's own file."""
        return {name: value for name, value in super().identity().items() if name not in ("seed", "exclude")}


class CompareFlags(CompareSettings):
    runs: Annotated[Sequence[str], ARGUMENT] = ()
    """Two folders of `faa train`, to compare on the test images that they share. Without them, pass --policy."""


class CompareRunsSettings(LayoutSettings, _OnDevice, _Command):
    first: Annotated[PathLike, AsGiven] = Field(kw_only=False)
    """A folder that `faa train` wrote, or what `train_model` returns."""
    second: Annotated[PathLike, AsGiven] = Field(kw_only=False)
    """Another one."""
    dataset: DatasetLike = None
    """The runs' data set if it has moved, or new labelled images."""


class AuditSettings(LayoutSettings, _OnDevice, _Command):
    panel = "Options"

    dataset: DatasetLike = Field(kw_only=False, description=_DATASET)
    out: Location = None
    """The CSV file to write, beside a page of the same name. By default runs/audit-<dataset>.csv."""
    model: Model = None
    """A timm name. By default DINOv2-small."""
    weights: Weights = None
    """Take its pretrained weights from this file, with no download."""
    image_size: Annotated[int | None, Field(ge=4, le=1024)] = None
    """Side in pixels. By default that of `faa train --pretrained`."""
    groups: Annotated[Any, PYTHON_ONLY] = None
    """Each item's patient, video or site, which every fold keeps together."""


class TrainSettings(TrainingSettings, AugmentSettings, DataSettings, BudgetSettings, WorkerSettings, _WritesRun):
    panel = "Options"

    dataset: Annotated[DatasetLike, NOT_IDENTITY] = Field(default=None, kw_only=False, description=_POLICYS_DATASET)
    policy: Annotated[PolicyLike | None, NOT_IDENTITY] = Field(
        default=None, kw_only=False, description=f"{_POLICY} By default crop."
    )
    target: Location = None
    """A folder of unlabelled images from where the model will be used. By default the policy's."""
    masks: Annotated[str | None, AfterValidator(_refuse_masks), NOT_IDENTITY] = None
    """Only a search takes masks: faa trains classifiers."""

    def identity(self) -> dict[str, Any]:
        """Leave out `exclude`, since the run records the policy that results."""
        return {name: value for name, value in super().identity().items() if name != "exclude"}

    @model_validator(mode="after")
    def _workers_have_folds(self) -> Self:
        if not self.folds and ((self.workers or 1) > 1 or self.threads > 1 or self.ray_address or self.callbacks):
            raise ValueError("--workers, --threads and --ray-address are for --folds. One training uses all cores.")
        return self


class EvaluateSettings(LayoutSettings, _OnDevice, UsesModel):
    panel = "Options"

    betas: Annotated[Sequence[float] | float, BeforeValidator(_as_list)] = Field(
        default=(), kw_only=False, json_schema_extra={"flag": "beta"}
    )
    """A β to score at; may be repeated. By default nine over the model's range."""
    dataset: DatasetLike = None
    """The run's data set if it has moved, or new labelled images."""
    batch_size: Annotated[Count, PYTHON_ONLY] = 64
    """The most images that go through the network at once."""


_BETA = (
    "The class balance, from 0 to 1; beyond the model's range, its nearer end. By default the one chosen in training."
)


class PredictSettings(FileSettings, _OnDevice, UsesModel):
    panel = "Options"

    paths: Annotated[Sequence[PathLike] | PathLike, PlainValidator(_as_paths), ARGUMENT] = Field(kw_only=False)
    """Image files, or folders of them."""
    beta: float | None = Field(default=None, kw_only=False, description=_BETA)
    out: Location = None
    """Write the labels to this CSV file."""
    probabilities: bool = False
    """Give every class's probability too."""


class ExportSettings(UsesModel):
    out: Annotated[PathLike, AsGiven] = Field(kw_only=False)
    """The file to write, such as model.onnx or model.pt2."""
    format: Literal["onnx", "torch"] | None = Field(default=None, kw_only=False)
    """By default the one that the suffix of --out implies."""
    beta: float | None = Field(default=None, kw_only=False, description=_BETA)
    static: bool = False
    """Take one image of the model's own size, for runtimes that need fixed shapes, such as OpenCV's."""
