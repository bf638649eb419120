"""`faa train`: from settings to a run folder that holds a trained model."""

import os
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from faa.augment.baselines import Augmentation, PolicyLike, reference_augmentation, resolve
from faa.augment.files import policy_to_json
from faa.budget import Budget
from faa.data.loading import Data, load_data
from faa.data.settings import DatasetLike, DataSettings
from faa.data.sources import path_of
from faa.devices import pick_device
from faa.errors import InputError
from faa.models.classifier import Classifier, save_weights
from faa.models.dial import Dial
from faa.progress import Progress
from faa.runs import Run, check_run_folder, folder_for
from faa.storage import write_atomically
from faa.training.course import CHECKPOINTS, Training
from faa.training.metrics import minor_classes
from faa.training.plan import Plan
from faa.training.provenance import dataset_behind, moved_to, relative_path
from faa.training.record import Origin
from faa.training.settings import TrainSettings
from faa.training.split_record import write_split_record
from faa.training.stored import WEIGHTS, load_model
from faa.training.team import join_team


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
    began: float | None = None,
    **options: Any,
) -> Trained:
    """A time budget counts from `began`, or else from now."""
    began, progress = began or time.time(), progress or Progress()
    data_settings = DataSettings.take_from(options)
    settings = TrainSettings.of(options)
    team = join_team(pick_device(settings.device))
    if team.size > 1 and settings.time_budget:
        raise InputError("--time-budget doesn't work under torchrun. Pass --epochs.")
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
    if team.size > 1 and min(plan.recipe.batch_size, len(data.train) // 2) < 2 * team.size:
        raise InputError(f"A batch is too small to share among {team.size} processes. Start fewer.")
    record = _record(data, plan, augmentation, settings) | {"processes": team.size}
    run = folder_for("train", data.name, record, run)
    record["source"] = vars(_origin(dataset, data.settings, run))
    with ExitStack() as held:
        folder = team.lead(lambda: held.enter_context(Run.start("train", data.name, record, run)).path)
        if team.lead((folder / WEIGHTS).exists):
            progress.say(f"This training is already finished in {folder}. For another, change --seed or --run.")
            model = team.lead(lambda: load_model(folder, device="cpu")).to(pick_device(settings.device))
        else:
            budget = Budget(settings.time_budget, began) if settings.time_budget else None
            team.lead(lambda: _store_inputs(folder, data, augmentation, settings))
            model = Training(plan, data, augmentation, settings, folder, team, budget, progress).run()
            team.lead(lambda: write_atomically(folder / WEIGHTS, save_weights(model)))
        for name in CHECKPOINTS if team.leads else ():
            (folder / name).unlink(missing_ok=True)
    return Trained(folder, model, data, augmentation)


def _store_inputs(folder: Path, data: Data, augmentation: Augmentation, settings: TrainSettings) -> None:
    """Before training, so that no failure here can cost a trained model."""
    if augmentation.policy:
        write_atomically(folder / "policy.json", policy_to_json(moved_to(augmentation, folder / "policy.json")))
    write_split_record(folder, data, uses_validation=settings.yoto)


def _origin(dataset: DatasetLike, settings: DataSettings, folder: Path) -> Origin:
    """Where `faa eval` finds the test images."""
    dataset = dataset if settings.test is None else settings.test
    path = path_of(dataset)
    name = dataset if isinstance(dataset, str) else None
    return Origin(
        dataset=os.path.realpath(path) if path else name,
        from_run=relative_path(path, folder) if path else None,
        data_dir=os.path.realpath(settings.data_dir.expanduser()) if settings.data_dir else None,
        skip_broken=settings.skip_broken,
        layout=settings.layout(),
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
    dial = Dial() if settings.paper else Dial.spanning(int(data.counts.min()), int(data.counts.max()))
    recipe = settings.recipe(len(data.train), settings.epochs)
    return Plan.of(
        settings,
        data,
        recipe,
        dial=dial if settings.yoto else None,
        pretrained=settings.pretrained,
        weights=settings.weights,
    )


def _record(data: Data, plan: Plan, augmentation: Augmentation, settings: TrainSettings) -> dict[str, Any]:
    choice = settings.model_dump(include={"metric", "hold_out", "retrain"})
    return {
        "data": data.record(),
        "classes": data.classes,
        "counts": data.counts.tolist(),
        **plan.record(),
        "policy": {"name": augmentation.name, "fingerprint": augmentation.program.fingerprint()},
        "drawn_test": data.test.fingerprint() if data.test_is_drawn else None,
        "loss": settings.loss,
        "beta": None if settings.yoto else settings.beta or 0.0,
        "choice": choice | {"validation": data.validation and data.validation.fingerprint()} if settings.yoto else None,
        "seed": settings.seed,
        "time_budget": settings.time_budget and {"seconds": settings.time_budget, "most_epochs": settings.epochs},
    }
