"""`faa train`: from settings to a run folder that holds a trained model."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from faa.augment.baselines import Augmentation, PolicyLike, reference_augmentation, resolve
from faa.augment.files import save_policy
from faa.data.images import Images
from faa.data.loading import Data, DatasetLike, DataSettings, load_data, path_of
from faa.devices import pick_device
from faa.errors import InputError
from faa.models.classifier import Classifier, save_weights
from faa.models.dial import Dial
from faa.progress import Progress
from faa.runs import Run, check_run_folder
from faa.storage import write_atomically, write_json
from faa.training.choice import choose_beta, set_aside
from faa.training.loop import Epoch, fit
from faa.training.metrics import minor_classes
from faa.training.plan import Plan
from faa.training.provenance import dataset_behind
from faa.training.recipes import REFERENCE, recipe_for
from faa.training.settings import TrainSettings
from faa.training.stored import CHOICE, SPLIT, WEIGHTS, load_model, read_choice

_ADVICE = "To shorten it, lower --epochs, --width (16 is over ten times faster than 64), --subset or --image-size."


@dataclass(frozen=True)
class Trained:
    run: Path
    model: Classifier
    data: Data
    augmentation: Augmentation

    @property
    def classes(self) -> tuple[str, ...]:
        return self.data.classes


def run_training(
    dataset: DatasetLike | None = None,
    policy: PolicyLike | None = None,
    *,
    run: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Trained:
    progress = progress or Progress()
    data_settings = DataSettings.take_from(options)
    settings = TrainSettings.of(options)
    pick_device(settings.device)
    check_run_folder(run)
    if policy is None and settings.paper:
        augmentation = reference_augmentation(settings.exclude)
    else:
        augmentation = resolve("crop" if policy is None else policy, settings.seed, settings.exclude)
    if dataset is None:
        dataset, data_settings = dataset_behind(augmentation, data_settings)
    data = load_data(dataset, data_settings, progress, settings.sides)
    _check_balance(data, settings, progress)

    plan = _plan(settings, data)
    folder = Run.start("train", data.name, _record(dataset, data, plan, augmentation, settings), run).path
    if (folder / WEIGHTS).exists():
        progress.say(f"This training is already finished in {folder}. For another, change --seed or --run.")
        return Trained(folder, load_model(folder, device=settings.device), data, augmentation)
    if augmentation.policy:
        save_policy(augmentation.policy, folder / "policy.json")
    if split := data.split_record():
        write_json(folder / SPLIT, split)
    training = _Training(plan, augmentation, settings, folder, progress)
    model = training.with_dial(data) if settings.yoto else training.fit(data.train)
    write_atomically(folder / WEIGHTS, save_weights(model))
    return Trained(folder, model, data, augmentation)


@dataclass(frozen=True)
class _Training:
    plan: Plan
    augmentation: Augmentation
    settings: TrainSettings
    folder: Path
    progress: Progress

    def with_dial(self, data: Data) -> Classifier:
        """Train, choose β on validation images, and perhaps train again with those too."""
        settings, file = self.settings, self.folder / CHOICE
        train, validation = (
            (data.train, data.validation) if data.validation else set_aside(data.train, settings.hold_out)
        )
        again = settings.retrain and validation is not None
        if not (again and file.exists()):
            model = self.fit(train)
            write_json(file, asdict(choose_beta(model, validation, data.counts, settings.metric, self.progress)))
        choice = read_choice(file)
        self.progress.say(choice.in_words())
        if again:
            model = self.fit(data.train + data.validation if data.validation else data.train)
        elif validation:
            self.progress.say("To keep this β and learn from those images too, add --retrain: it takes as long again.")
        model.chosen_beta = choice.beta
        return model

    def fit(self, images: Images) -> Classifier:
        settings, recipe, device = self.settings, self.plan.recipe, pick_device(self.settings.device)
        loss = "YOTO" if settings.yoto else f"β = {settings.beta}" if settings.beta else "plain cross-entropy"
        self.progress.say(
            f"Training {settings.model if isinstance(settings.model, str) else 'your model'} on {len(images):,} images "
            f"for {recipe.epochs} epochs on {device}, with {loss} and the {self.augmentation.name} policy, into "
            f"{self.folder}."
        )
        history: list[Epoch] = []

        def log(epoch: Epoch) -> None:
            history.append(epoch)
            write_atomically(self.folder / "history.csv", pd.DataFrame(history).to_csv(index=False))

        with self.progress.stage("Training", recipe.images_seen(len(images)), advice=_ADVICE) as advance:
            return fit(
                self.plan.architecture,
                images,
                self.augmentation,
                recipe,
                form=settings.loss,
                beta=settings.beta or 0,
                seed=settings.seed,
                device=device,
                advance=advance,
                after_epoch=log,
            )


def _check_balance(data: Data, settings: TrainSettings, progress: Progress) -> None:
    if settings.metric == "minor_accuracy" and not minor_classes(data.counts).any():
        raise InputError(f"{data.name} has no minor classes, so --metric minor_accuracy can't be measured.")
    if (settings.yoto or settings.beta) and data.counts.max() < 1.2 * data.counts.min():
        progress.warn(
            "The classes are balanced, so β has no effect to speak of. "
            "To see it work, make some classes rare, for example with --imbalance step:20."
        )


def _plan(settings: TrainSettings, data: Data) -> Plan:
    if settings.paper:
        return Plan.of(settings, data, REFERENCE, dial=Dial() if settings.yoto else None)
    dial = Dial.spanning(int(data.counts.min()), int(data.counts.max())) if settings.yoto else None
    recipe = recipe_for(settings.model, len(data.train), settings.epochs, settings.pretrained)
    return Plan.of(settings, data, recipe, dial=dial, pretrained=settings.pretrained, weights=settings.weights)


def _record(
    dataset: DatasetLike, data: Data, plan: Plan, augmentation: Augmentation, settings: TrainSettings
) -> dict[str, Any]:
    path, data_dir = path_of(dataset), data.settings.data_dir
    choice = settings.model_dump(include={"metric", "hold_out", "retrain"})
    return {
        "data": data.record(),
        "source": {
            "dataset": str(path.resolve()) if path else dataset if isinstance(dataset, str) else None,
            "data_dir": data_dir and str(data_dir.expanduser().resolve()),
            "skip_broken": data.settings.skip_broken,
        },
        "classes": data.classes,
        "counts": data.counts.tolist(),
        **plan.record(),
        "policy": {"name": augmentation.name, "fingerprint": augmentation.program.fingerprint()},
        "loss": settings.loss,
        "beta": None if settings.yoto else settings.beta or 0.0,
        "choice": choice | {"validation": data.validation and data.validation.fingerprint()} if settings.yoto else None,
        "seed": settings.seed,
    }
