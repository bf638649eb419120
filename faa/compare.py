"""`faa compare`: does a policy beat the free alternatives?"""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy import stats

from faa.augment.baselines import Augmentation, PolicyLike, resolve
from faa.augment.policy import Excluded
from faa.data.images import Images, Indices
from faa.data.loading import Data, load_data
from faa.data.settings import DatasetLike, DataSettings
from faa.progress import Advance, Progress
from faa.runs import Run, check_run_folder, digest
from faa.search.workers import WorkerSettings, check_device, open_pool
from faa.settings import Few
from faa.storage import REDO, read_stored, write_atomically, write_json
from faa.training.loop import Trainer
from faa.training.metrics import predict, score
from faa.training.plan import ModelSettings, Plan
from faa.training.provenance import dataset_behind
from faa.training.recipes import recipe_for

RIVALS = ("crop", "crop-flip", "trivial", "random")


class CompareSettings(ModelSettings, WorkerSettings):
    seeds: Few = 3
    exclude: Excluded = ()


class Training(NamedTuple):
    augmentation: Augmentation
    seed: int


@dataclass(frozen=True)
class _Shared:
    plan: Plan
    train: Images
    test: Images
    device: torch.device


def _train_and_predict(shared: _Shared, training: Training, advance: Advance) -> Indices:
    plan = shared.plan
    trainer = Trainer(
        plan.architecture, shared.train, training.augmentation, plan.recipe, seed=training.seed, device=shared.device
    )
    return predict(trainer.fit(advance), shared.test).argmax(1)


@dataclass(frozen=True)
class Bench:
    """One data set, network and recipe, and the trainings that have been finished with them."""

    run: Run
    data: Data
    plan: Plan
    settings: CompareSettings

    @classmethod
    @contextmanager
    def open(
        cls, data: Data, settings: CompareSettings, folder: str | os.PathLike[str] | None = None
    ) -> Iterator[Self]:
        plan = Plan.of(settings, data, recipe_for(settings.model, len(data.train), settings.epochs))
        record = {"data": data.record(), "test": data.test.fingerprint(), "threads": settings.threads, **plan.record()}
        with Run.start("compare", data.name, record, folder) as run:
            yield cls(run, data, plan, settings)

    def predictions(self, trainings: Mapping[Any, Training], progress: Progress) -> dict[Any, Indices]:
        """Each training's predicted class for every test image. Only those that aren't stored yet are run."""
        files = {key: self._file(training) for key, training in trainings.items()}
        missing = {files[key]: training for key, training in trainings.items() if not files[key].exists()}
        if reused := sum(file.exists() for file in files.values()):
            progress.say(f"Reusing {reused} finished training(s) from {self.run.path}.")
        if missing:
            total = len(missing) * self.plan.recipe.images_seen(len(self.data.train))
            advice = "Lower --epochs, --seeds or --subset. If you stop, finished trainings are kept."
            with (
                open_pool(self.settings, self.settings.device, len(missing), self.settings.model == "small") as pool,
                progress.stage(f"{len(missing)} training(s)", total, advice=advice) as advance,
            ):
                shared = _Shared(self.plan, self.data.train.loaded(), self.data.test.loaded(), pool.device)
                pool.run(_train_and_predict, shared, missing, _store, advance)
        return {key: np.array(read_stored(file, list[int], REDO)) for key, file in files.items()}

    def _file(self, training: Training) -> Path:
        augmentation = training.augmentation
        name = f"{augmentation.program.fingerprint()}-{augmentation.framing}-seed{training.seed}.json"
        return self.run.path / "predictions" / name


def _store(file: Path, predictions: Indices) -> None:
    write_atomically(file, json.dumps(predictions.tolist()))


@dataclass(frozen=True)
class Arm:
    """Balanced test accuracy, in fractions. `gain` is the policy's over this arm, and None for the policy itself."""

    name: str
    by_seed: list[float]
    mean: float
    gain: float | None = None
    interval: tuple[float, float] | None = None  # 95%, of the gain; one seed gives none
    verdict: str | None = None

    @classmethod
    def against(cls, name: str, by_seed: list[float], policy: list[float]) -> Self:
        gains = np.subtract(policy, by_seed)
        gain, interval, verdict = float(gains.mean()), None, "no measurable gain"
        if len(gains) > 1:
            margin = float(stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains))
            interval = (gain - margin, gain + margin)
            if abs(gain) > margin + 1e-9:
                verdict = "policy is better" if gain > 0 else "policy is worse"
        return cls(name, by_seed, float(np.mean(by_seed)), gain, interval, verdict)


@dataclass(frozen=True)
class Comparison:
    arms: list[Arm]  # the policy, then its rivals
    seeds: list[int]
    file: Path
    data: Data
    augmentation: Augmentation  # the policy's

    def record(self) -> dict[str, Any]:
        return {"seeds": self.seeds, "arms": [vars(arm) for arm in self.arms]}


def run_comparison(
    dataset: DatasetLike | None,
    policy: PolicyLike,
    *,
    run: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Comparison:
    progress = progress or Progress()
    data_settings = DataSettings.take_from(options, subset=4000)
    settings = CompareSettings(**options)
    check_device(settings, settings.device)
    check_run_folder(run)
    seeds = list(range(settings.seed, settings.seed + settings.seeds))
    sources = {"policy": policy} | {name: name for name in RIVALS}
    trainings = {
        (name, seed): Training(resolve(source, seed, settings.exclude), seed)
        for seed in seeds
        for name, source in sources.items()
    }
    if dataset is None:
        dataset, data_settings = dataset_behind(trainings["policy", seeds[0]].augmentation, data_settings)
    data = load_data(dataset, data_settings, progress)
    with Bench.open(data, settings, run) as bench:
        predictions = bench.predictions(trainings, progress)

    def accuracies(name: str) -> list[float]:
        return [score(data.test.labels, predictions[name, seed], data.counts).balanced_accuracy for seed in seeds]

    ours = accuracies("policy")
    arms = [Arm("policy", ours, float(np.mean(ours))), *(Arm.against(name, accuracies(name), ours) for name in RIVALS)]
    compared = [(training.augmentation.program.fingerprint(), training.seed) for training in trainings.values()]
    file = bench.run.path / f"comparison-{digest(compared)}.json"
    comparison = Comparison(arms, seeds, file, data, trainings["policy", seeds[0]].augmentation)
    write_json(comparison.file, comparison.record())
    return comparison
