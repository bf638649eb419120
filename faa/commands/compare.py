"""`faa compare`: does a policy beat the free alternatives?"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from faa.augment.baselines import Augmentation, resolve
from faa.augment.settings import PolicyLike
from faa.commands.settings import CompareSettings
from faa.commands.signatures import takes
from faa.data.decode.decoding import Sides
from faa.data.images import Images, Indices
from faa.data.loading import THUMBNAILS, Data, load_data
from faa.devices import pick_device
from faa.errors import InputError
from faa.evaluation.comparison import Comparison, chance_upper_bound, compared
from faa.evaluation.metrics import score
from faa.parallel.pool import check_device, open_pool
from faa.parallel.units import Report
from faa.report import plots
from faa.report.page import write_comparison_page
from faa.runs.folder import Run, check_run_folder, digest
from faa.runs.provenance import dataset_behind
from faa.storage import REDO, read_stored, write_atomically, write_json
from faa.training.inference import predict
from faa.training.loop import Trainer, fit_reporting
from faa.training.plan import Plan, training_sides

RIVALS = ("crop", "crop-flip", "trivial", "random")


class TrainingSpec(NamedTuple):
    augmentation: Augmentation
    seed: int


@dataclass(frozen=True)
class _Shared:
    plan: Plan
    train: Images
    test: Images
    device: torch.device


def _train_and_predict(shared: _Shared, training: TrainingSpec, report: Report) -> Indices:
    plan = shared.plan
    trainer = Trainer(
        plan.architecture, shared.train, training.augmentation, plan.recipe, seed=training.seed, device=shared.device
    )
    return predict(fit_reporting(trainer, report), shared.test).argmax(1)


@dataclass(frozen=True)
class Benchmark:
    """One data set, network and recipe, and the trainings that have been finished with them."""

    run: Run
    data: Data
    plan: Plan
    settings: CompareSettings

    @classmethod
    @contextmanager
    def open(cls, data: Data, settings: CompareSettings) -> Iterator[Self]:
        plan = Plan.from_settings(settings, data)
        record = settings.identity() | plan.record() | {"data": data.record(), "test": data.test.fingerprint()}
        with Run.start("compare", data.name, record, settings.run) as run:
            yield cls(run, data, plan, settings)

    def predictions(self, trainings: Mapping[Any, TrainingSpec]) -> dict[Any, Indices]:
        """Each training's predicted class for every test image. Only those that aren't stored yet are run."""
        settings = self.settings
        progress = settings.progress
        files = {key: self._file(training) for key, training in trainings.items()}
        missing = {files[key]: training for key, training in trainings.items() if not files[key].exists()}
        if reused := sum(file.exists() for file in files.values()):
            progress.say(f"Reusing {reused} finished training(s) from {self.run.path}.")
        if missing:
            total = len(missing) * self.plan.recipe.images_seen(len(self.data.train))
            advice = "Lower --epochs, --seeds or --subset. If you stop, finished trainings are kept."
            with (
                open_pool(settings, settings.device, len(missing), self.run.path) as pool,
                progress.stage(f"{len(missing)} training(s)", total, advice=advice) as advance,
            ):
                shared = _Shared(
                    self.plan, pool.shareable(self.data.train), pool.shareable(self.data.test), pool.device
                )
                pool.run(_train_and_predict, shared, missing, _store, advance)
        return {key: np.array(read_stored(file, list[int], REDO)) for key, file in files.items()}

    def _file(self, training: TrainingSpec) -> Path:
        augmentation = training.augmentation
        name = f"{augmentation.fingerprint()}-{len(augmentation.views)}views-seed{training.seed}.json"
        return self.run.path / "predictions" / name


def _store(file: Path, predictions: Indices) -> None:
    write_atomically(file, json.dumps(predictions.tolist()))


@takes(CompareSettings)
def compare_policy(settings: CompareSettings) -> Comparison:
    """Train with `policy` and with each free alternative on the same seeds."""
    if settings.policy is None:
        raise InputError("Pass --policy, the one to compare with the free alternatives, or give two run folders.")
    check_device(settings, settings.device)
    check_run_folder(settings.run)
    seeds = list(range(settings.seed, settings.seed + settings.seeds))
    augmentation = resolve(settings.policy, settings.seed, settings.exclude)
    sources: dict[str, PolicyLike] = {"policy": settings.policy}
    if augmentation.policy:
        sources["symmetries"] = augmentation.policy.only_symmetries()
    sources |= {name: name for name in RIVALS}
    dataset = settings.dataset
    if dataset is None:
        dataset, settings = dataset_behind(augmentation, settings)
    data = load_data(dataset, settings, settings.progress, _sides(settings))
    trainings = {
        (name, seed): TrainingSpec(resolve(source, seed, settings.exclude).for_classes(data.classes), seed)
        for seed in seeds
        for name, source in sources.items()
    }
    with Benchmark.open(data, settings) as benchmark:
        predictions = benchmark.predictions(trainings)

    def accuracies(name: str) -> list[float]:
        return [score(data.test.labels, predictions[name, seed], data.counts).balanced_accuracy for seed in seeds]

    arms = compared(
        accuracies("policy"), {name: accuracies(name) for name in sources if name != "policy"}, data.test.labels
    )
    if all(arm.mean < chance_upper_bound(data.test.labels) for arm in arms):
        settings.progress.warn(
            "No model is clearly above chance, so they say nothing of the policy. "
            "Compare with --pretrained, a larger --image-size, more --epochs or more test images."
        )
    identities = [(training.augmentation.fingerprint(), training.seed) for training in trainings.values()]
    file = benchmark.run.path / f"comparison-{digest(identities)}.json"
    comparison = Comparison(arms, seeds, file, data, augmentation)
    write_json(file, comparison.record())
    plots.save(plots.comparison_plot(comparison), file.with_suffix(".png"))
    write_comparison_page(comparison)
    return comparison


def _sides(settings: CompareSettings) -> Sides:
    """Return thumbnail sizes for the `small` proxy network, and those of `faa train` for any other."""
    if settings.network.name == "small":
        return THUMBNAILS
    return training_sides(settings.network, pick_device("cpu" if settings.ray_address else settings.device))
