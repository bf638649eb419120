"""`faa train`: from settings to a run folder that holds a trained model."""

import os
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from faa.adapt.images import load_target, remembered_target
from faa.augment.baselines import Augmentation, reference_augmentation, resolve
from faa.augment.files import policy_to_json
from faa.budget import Budget
from faa.commands.earlier_run import inherited_record, load_after
from faa.commands.evaluate import evaluate
from faa.commands.results import TrainResult
from faa.commands.settings import TrainSettings
from faa.commands.signatures import takes
from faa.commands.training_job import TrainingJob, delete_checkpoints
from faa.commands.validation import Parts, notes_on, parts_of
from faa.data.findings import Findings, listed
from faa.data.images import Images
from faa.data.loading import Data, load_opened
from faa.data.opening import OpenDataset, path_of
from faa.data.settings import DatasetLike
from faa.data.split.record import short_hashes, write_split_record
from faa.devices import pick_device
from faa.errors import InputError
from faa.evaluation.metrics import minor_classes
from faa.models.beta_range import BetaRange
from faa.models.classifier import WEIGHTS, save_weights
from faa.progress import Progress
from faa.recall import DEFAULT_CATCH
from faa.report import page
from faa.runs.choice import BetaChoice
from faa.runs.folder import Run, check_run_folder, folder_for
from faa.runs.models import read_model
from faa.runs.page import page_shows
from faa.runs.provenance import dataset_behind, moved_to, relative_path
from faa.runs.record import Origin
from faa.storage import write_atomically
from faa.training.distributed import is_follower, join_process_group
from faa.training.plan import Plan, training_sides

_SMALLEST_PHOTO = 96  # pixels
_PRETRAINING_HINT = (
    "On photos, --pretrained is likely to gain much: on everyday objects, we have measured 15 points of balanced "
    "accuracy and more."
)


@takes(TrainSettings)
def train_model(settings: TrainSettings) -> TrainResult:
    """Train a classifier, and store it with its report in a run folder."""
    result = train(settings)
    data = result.data
    if not is_follower() and not page_shows(result.run, data.test):
        evaluation = evaluate(result, device=settings.device, progress=settings.progress)
        for line in evaluation.describe():
            settings.progress.say(line)
        notes = notes_on(parts_of(data, settings), data, settings)
        if settings.yoto:
            notes.insert(0, BetaChoice.read(result.run).describe())
        page.write_training_page(result.run, data, result.augmentation, evaluation, result.model, notes)
    return result


def train(settings: TrainSettings) -> TrainResult:
    """All of `train_model` but the report."""
    progress = settings.progress
    budget = Budget.from_settings(settings, progress.began or time.time())
    group = join_process_group(settings.device)  # first, or every process would open a context on GPU 0
    device = pick_device(settings.device)
    if group.size > 1 and budget:
        raise InputError("--time-budget doesn't work under torchrun. Pass --epochs.")
    if group.size > 1 and settings.folds:
        raise InputError("--folds doesn't work under torchrun. Start it alone, with --workers for your GPUs.")
    check_run_folder(settings.run)
    augmentation = _augmentation(settings)
    dataset = settings.dataset
    if dataset is None:
        dataset, settings = dataset_behind(augmentation, settings)

    data = _load(dataset, settings, device)
    _check_classes(augmentation, data, progress)
    augmentation = augmentation.for_classes(data.classes)
    target = _target(settings, data, augmentation)
    _check_balance(data, settings, progress)
    parts = parts_of(data, settings)
    for note in notes_on(parts, data, settings):
        progress.warn(note)
    if data.validation and settings.hold_out:
        progress.warn(f"{data.name} has a validation split, so --hold-out takes no training image.")
    plan = Plan.from_settings(settings, data, _beta_range(settings, data), settings.method.film)
    if licence := plan.licence:
        progress.say(f"The licence of the pretrained weights is {licence}.")
    if group.size > 1 and min(plan.recipe.batch_size, len(data.train) // 2) < 2 * group.size:
        raise InputError(f"A batch is too small to share among {group.size} processes. Start fewer.")

    record = _record(settings, data, parts, plan, augmentation) | {"processes": group.size}
    record["target"] = target and target.fingerprint()
    place = folder_for("train", data.name, record, settings.run)
    record["source"] = vars(_origin(dataset, settings, place))
    with ExitStack() as held:
        folder = group.on_main(lambda: held.enter_context(Run.start("train", data.name, record, place)).path)
        if group.on_main((folder / WEIGHTS).exists):
            progress.say(f"This training is already finished in {folder}. For another, change --seed or --run.")
            model = group.on_main(lambda: read_model(folder, None, "cpu")).to(device)
        else:
            group.on_main(lambda: _store_inputs(folder, data, parts, augmentation, settings))
            model = TrainingJob(settings, plan, data, parts, augmentation, folder, group, budget, target).run()
            group.on_main(lambda: write_atomically(folder / WEIGHTS, save_weights(model)))
        if group.is_main:
            delete_checkpoints(folder)
    return TrainResult(folder, model, data, augmentation, settings.model if callable(settings.model) else None)


def _load(dataset: DatasetLike, settings: TrainSettings, device: torch.device) -> Data:
    if earlier := settings.earlier_run:
        return load_after(earlier, dataset, settings)
    network = settings.network
    opened = OpenDataset.open(dataset, settings, Findings())
    data = load_opened(opened, settings.progress, training_sides(network, device))
    if not (network.pretrained or callable(settings.model)) and opened.own_side >= _SMALLEST_PHOTO:
        settings.progress.warn(_PRETRAINING_HINT)
    return data


def _augmentation(settings: TrainSettings) -> Augmentation:
    if settings.policy is None and settings.method.reference_augmentation:
        augmentation = reference_augmentation(settings.exclude)
    else:
        augmentation = resolve("crop" if settings.policy is None else settings.policy, settings.seed, settings.exclude)
    available = len(augmentation.views)
    if "views" in settings.model_fields_set and available < settings.views:
        settings.progress.warn(
            f"The {augmentation.name} policy's flips and turns give {available} view(s), and not {settings.views}."
        )
    return replace(augmentation, views=augmentation.views[: settings.views])


def _target(settings: TrainSettings, data: Data, augmentation: Augmentation) -> Images | None:
    folder = settings.target or remembered_target(augmentation, settings.progress)
    return load_target(folder, data.decoding, settings, settings.progress) if folder else None


def _store_inputs(folder: Path, data: Data, parts: Parts, augmentation: Augmentation, settings: TrainSettings) -> None:
    """Store the policy and the split before training, so that no failure here can cost a trained model."""
    if augmentation.policy:
        write_atomically(folder / "policy.json", policy_to_json(moved_to(augmentation, folder / "policy.json")))
    chooses = settings.yoto or settings.recall_target() is not None
    earlier = settings.earlier_run
    write_split_record(
        folder,
        data,
        uses_validation=chooses and not settings.folds,
        validated=None if settings.retrain else parts.validation,
        inherited=inherited_record(earlier, data.classes) if earlier else None,
    )


def _origin(dataset: DatasetLike, settings: TrainSettings, folder: Path) -> Origin:
    """Where `faa eval` finds the test images."""
    dataset = dataset if settings.test is None else settings.test
    path = path_of(dataset)
    name = dataset if isinstance(dataset, str) else None
    return Origin(
        dataset=os.path.realpath(path) if path else name,
        from_run=relative_path(path, folder) if path else None,
        data_dir=os.path.realpath(Path(settings.data_dir).expanduser()) if settings.data_dir else None,
        skip_broken=settings.skip_broken,
        layout=settings.layout(),
        earlier_run=relative_path(earlier.folder, folder) if (earlier := settings.earlier_run) else None,
    )


def _check_classes(augmentation: Augmentation, data: Data, progress: Progress) -> None:
    policy = augmentation.policy
    if policy and policy.common_limits() and (others := [name for name in data.classes if name not in policy.classes]):
        progress.warn(f"The policy doesn't list the classes {listed(others)}, so they get the lowest of its limits.")


def _check_balance(data: Data, settings: TrainSettings, progress: Progress) -> None:
    if settings.metric == "minor_accuracy" and not minor_classes(data.counts).any():
        raise InputError(f"{data.name} has no minor classes, so --metric minor_accuracy can't be measured.")
    if (settings.yoto or settings.beta) and data.counts.max() < 1.2 * data.counts.min():
        progress.warn(
            "The classes are balanced, so β has no effect to speak of. "
            "To see it work, make some classes rare, for example with --imbalance step:20."
        )


def _beta_range(settings: TrainSettings, data: Data) -> BetaRange | None:
    if not settings.yoto:
        return None
    if not settings.method.adapts_beta_range:
        return BetaRange()
    return BetaRange.spanning(int(data.counts.min()), int(data.counts.max()))


def _record(
    settings: TrainSettings, data: Data, parts: Parts, plan: Plan, augmentation: Augmentation
) -> dict[str, Any]:
    """The settings' identity, and what those that aren't part of it have resolved to."""
    learned = [parts.train, parts.validation] if settings.retrain and parts.validation else [parts.train]
    return {
        **settings.identity(),
        **plan.record(),
        "data": data.record(),
        "drawn_test": _unordered(data.test).fingerprint() if data.test_is_drawn else None,
        "validation": data.validation.fingerprint() if data.validation else None,
        "classes": data.classes,
        "counts": np.sum([images.counts(len(data.classes)) for images in learned], 0).tolist(),
        "policy": {"name": augmentation.name, "fingerprint": augmentation.fingerprint()},
        "views": augmentation.views,
        "recall": settings.recall,
        "normal": settings.normal,
        "catch": settings.catch or DEFAULT_CATCH,
        "beta": None if settings.yoto else settings.beta or 0.0,
    }


def _unordered(images: Images) -> Images:
    """Sort images in an order that renaming their files doesn't change."""
    return images[np.lexsort((images.labels, np.array(short_hashes(images))))]
