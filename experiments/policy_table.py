"""The table of docs/results.md: our default search against the free alternatives and against its own parts.

    python experiments/policy_table.py

Needs cifar10, blood-cells, eurosat and fashion-mnist in $FAA_DATA. Rows that the results file already holds are not
run again, so this can be stopped and continued; to measure afresh, name a new file with --results.
"""

import argparse
import os
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from faa import Policy
from faa.augment.baselines import resolve
from faa.augment.settings import PolicyLike
from faa.cli.terminal import TerminalProgress
from faa.commands.compare import Benchmark, TrainingSpec
from faa.commands.results import SearchResult
from faa.commands.search import search
from faa.commands.settings import CompareSettings, SearchSettings
from faa.data.loading import load_data
from faa.data.named import NAMES
from faa.data.settings import DataSettings
from faa.evaluation.comparison import Arm
from faa.evaluation.metrics import score
from faa.search.screen import Screen
from faa.search.space import SubPolicySpace


class Case(NamedTuple):
    subset: int | None
    epochs: int  # of the long schedule


CASES = {
    "cifar10": Case(4000, 100),
    "blood-cells": Case(None, 180),
    "eurosat": Case(None, 150),
    "fashion-mnist": Case(2000, 100),
}
SCHEDULES = ("30 epochs", "long")
SEEDS = {"default": 3, "crop-flip": 3, "trivial": 3, "screen": 1}
# Defaults are chosen on the even test images, and the table shows the odd ones.
HALVES = {"tuning_half": slice(0, None, 2), "final_half": slice(1, None, 2)}


def without_tpe(default: SearchResult) -> Policy:
    """Random points of the screened space, in place of those that TPE found."""
    space = SubPolicySpace.of_screen(Screen.read(default.run), sub_policies=500)
    rng = np.random.default_rng(0)
    rows = space.candidate([dimension.random(rng) for dimension in space.dimensions()])
    return default.policy.model_copy(update={"sub_policies": rows})


def measure(name: str, schedule: str, wanted: list[tuple[str, int]], workers: int | None) -> pd.DataFrame:
    """Every arm is scored on one view."""
    dataset = name if name in NAMES else Path(os.environ["FAA_DATA"], name)
    options = {"image_size": 32, "subset": CASES[name].subset}
    running = {"workers": workers, "progress": TerminalProgress()}
    data = load_data(dataset, DataSettings(**options), running["progress"])

    @cache
    def default() -> SearchResult:
        return search(SearchSettings(dataset=dataset, out=f"runs/table/{name}.json", **running, **options))

    def policy(arm: str) -> PolicyLike:
        match arm:
            case "default":
                return default().policy
            case "screen":
                return without_tpe(default())
        return arm

    def training(arm: str, seed: int) -> TrainingSpec:
        return TrainingSpec(replace(resolve(policy(arm), seed).for_classes(data.classes), views=("Original",)), seed)

    epochs = CASES[name].epochs if schedule == "long" else 30
    with Benchmark.open(data, CompareSettings(epochs=epochs, **running)) as benchmark:
        predicted = benchmark.predictions({key: training(*key) for key in wanted})
    return pd.DataFrame(
        {"dataset": name, "schedule": schedule, "arm": arm, "seed": seed}
        | {
            half: round(100 * score(data.test.labels[rows], predictions[rows], data.counts).balanced_accuracy, 2)
            for half, rows in HALVES.items()
        }
        for (arm, seed), predictions in predicted.items()
    )


def markdown(results: pd.DataFrame) -> str:
    """Mean ± standard deviation over seeds, and the default's gain on the four-set mean with its 95% interval."""
    scores = results.pivot_table("final_half", ["arm", "seed"], "dataset").reindex(columns=list(CASES)).dropna()
    scores["Mean"] = scores.mean(axis=1)
    lines = [["Arm", "Seeds", *scores.columns, "Default's gain"], ["---"] * (len(scores.columns) + 3)]
    for arm in (arm for arm in SEEDS if arm in scores.index):
        rows = scores.loc[arm]
        gain = ""
        cells = [f"{rows[name].mean():.1f}" + (f" ± {rows[name].std():.1f}" if len(rows) > 1 else "") for name in rows]
        if arm != "default" and all(("default", seed) in scores.index for seed in rows.index):
            paired = Arm.against(arm, list(rows.Mean), list(scores.loc["default"].Mean[rows.index]))
            gain = f"{paired.gain:+.1f}" + (" ({:+.1f} to {:+.1f})".format(*paired.interval) if paired.interval else "")
        lines.append([arm, str(len(rows)), *cells, gain])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--datasets", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--arms", nargs="+", choices=SEEDS, default=list(SEEDS))
    parser.add_argument("--workers", type=int)
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results" / "policy_table.csv")
    arguments = parser.parse_args()
    file = arguments.results
    keys = ["dataset", "schedule", "arm", "seed"]
    for name, schedule in product(arguments.datasets, SCHEDULES):
        done = set(pd.read_csv(file).set_index(keys).index) if file.exists() else set()
        trainings = [(arm, seed) for arm in arguments.arms for seed in range(SEEDS[arm])]
        if wanted := [training for training in trainings if (name, schedule, *training) not in done]:
            rows = measure(name, schedule, wanted, arguments.workers)
            rows.to_csv(file, mode="a", header=not file.exists(), index=False)
    for schedule, rows in pd.read_csv(file).groupby("schedule"):
        print(f"{schedule}\n\n{markdown(rows)}\n")


if __name__ == "__main__":
    main()
