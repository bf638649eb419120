"""`faa train`: from settings to a run folder that holds a trained model."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import pandas as pd
import safetensors.torch
from pydantic import Field, TypeAdapter, ValidationError, model_validator

from faa.augment.baselines import Augmentation, PolicyLike, resolve
from faa.augment.files import save_policy
from faa.augment.policy import Excluded
from faa.data.loading import Data, DatasetLike, DataSettings, folder_of, load_data
from faa.data.named import NAMES
from faa.devices import pick_device
from faa.errors import InputError
from faa.models.classifier import MODELS, Architecture, Classifier, Dial, ModelBuilder, save_weights
from faa.progress import Progress
from faa.runs import Run
from faa.storage import check_writable, write_atomically
from faa.training.loop import Epoch, fit
from faa.training.plan import ModelSettings, Plan
from faa.training.recipes import recipe_for

WEIGHTS = "model.safetensors"


class TrainSettings(ModelSettings):
    yoto: bool = False
    beta: Annotated[float, Field(ge=0, le=1)] | None = None
    exclude: Excluded = ()

    @model_validator(mode="after")
    def _one_loss(self) -> Self:
        if self.yoto and self.beta is not None:
            raise ValueError("--yoto trains for every β and --beta for one. Pass only one of them.")
        if self.yoto and self.model != "resnet18":
            raise ValueError("--yoto needs FiLM layers, which only --model resnet18 has.")
        return self


@dataclass(frozen=True)
class Trained:
    run: Path
    model: Classifier
    classes: tuple[str, ...]


def train_model(
    dataset: DatasetLike | None = None,
    policy: PolicyLike = "crop",
    *,
    run: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Trained:
    """Train a classifier and store it in a run folder.

    `options` are `faa train`'s flags, such as `yoto=True` or `epochs=30`. `dataset` may also be a torch Dataset, and
    `model` a function from the number of classes to a new network.
    """
    progress = progress or Progress()
    data_settings = DataSettings.take_from(options)
    settings = TrainSettings(model=options.pop("model", "resnet18"), **options)
    device = pick_device(settings.device)
    check_writable(Path(run or "runs"))
    augmentation = resolve(policy, settings.seed, settings.exclude)
    if dataset is None:
        dataset, data_settings = dataset_behind(augmentation, data_settings)
    data = load_data(dataset, data_settings, progress)
    if (settings.yoto or settings.beta) and data.counts.max() < 1.2 * data.counts.min():
        progress.warn(
            "The classes are balanced, so β has no effect to speak of. "
            "To see it work, make some classes rare, for example with --imbalance step:20."
        )

    plan = Plan.of(settings, data, recipe_for(settings.model), Dial() if settings.yoto else None)
    folder = Run.start("train", data.name, _record(dataset, data, plan, augmentation, settings), run)
    if (folder.path / WEIGHTS).exists():
        progress.say(f"This training is already finished in {folder.path}. For another, change --seed or --run.")
        return Trained(folder.path, load_model(folder.path, device=settings.device), data.classes)
    if augmentation.policy:
        save_policy(augmentation.policy, folder.path / "policy.json")

    loss = "YOTO" if settings.yoto else f"β = {settings.beta}" if settings.beta else "plain cross-entropy"
    progress.say(
        f"Training {settings.model if isinstance(settings.model, str) else 'your model'} on {device} for "
        f"{plan.recipe.epochs} epochs, with {loss} and the {augmentation.name} policy, into {folder.path}."
    )
    history: list[Epoch] = []

    def log(epoch: Epoch) -> None:
        history.append(epoch)
        write_atomically(folder.path / "history.csv", pd.DataFrame(history).to_csv(index=False))

    advice = "To shorten it, lower --epochs, --width (16 is over ten times faster than 64), --subset or --image-size."
    with progress.stage("Training", plan.recipe.images_seen(len(data.train)), advice=advice) as advance:
        model = fit(
            plan.architecture,
            data.train,
            augmentation,
            plan.recipe,
            beta=settings.beta or 0,
            seed=settings.seed,
            device=device,
            advance=advance,
            after_epoch=log,
        )
    write_atomically(folder.path / WEIGHTS, save_weights(model))
    return Trained(folder.path, model, data.classes)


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
    if not augmentation.file or not (folder := augmentation.file.resolve().parent / source).is_dir():
        raise InputError(
            f"The policy was searched on {source}, relative to its file, but that isn't there. Pass --dataset."
        )
    return folder, settings


def _record(
    dataset: DatasetLike, data: Data, plan: Plan, augmentation: Augmentation, settings: TrainSettings
) -> dict[str, Any]:
    folder, data_dir = folder_of(dataset), data.settings.data_dir
    return {
        "data": data.record(),
        "source": {
            "dataset": str(folder.resolve()) if folder else dataset if isinstance(dataset, str) else None,
            "data_dir": data_dir and str(data_dir.expanduser().resolve()),
            "skip_broken": data.settings.skip_broken,
        },
        "classes": data.classes,
        "counts": data.counts.tolist(),
        **plan.record(),
        "policy": {"name": augmentation.name, "fingerprint": augmentation.program.fingerprint()},
        "beta": None if settings.yoto else settings.beta or 0.0,
        "seed": settings.seed,
    }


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
        classifier.load_state_dict(safetensors.torch.load_file(folder.path / WEIGHTS))
    except (ValidationError, safetensors.SafetensorError, RuntimeError) as error:
        raise InputError(f"The model in {run} is damaged, or doesn't fit its run.json: {error}") from error
    return classifier.to(pick_device(device)).eval()
