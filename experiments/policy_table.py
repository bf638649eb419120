"""The table of docs/results.md: our default search against the free alternatives and against its own parts.

    python experiments/policy_table.py

Needs cifar10, blood-cells, eurosat and fashion-mnist in $FAA_DATA. Rows that the results file already holds are not
run again, so this can be stopped and continued; to measure afresh, name a new file with --results.
"""

import argparse
import os
import shutil
from functools import cache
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
from faa.parallel.pool import open_pool
from faa.parallel.settings import WorkerSettings
from faa.search.algorithm import Search
from faa.search.folds import SearchContext
from faa.search.screen import Screen
from faa.search.settings import AlgorithmSettings
from faa.search.space import Space
from faa.training.plan import Plan


class Case(NamedTuple):
    subset: int | None
    epochs: int


CASES = {
    "cifar10": Case(4000, 100),
    "blood-cells": Case(None, 180),
    "eurosat": Case(None, 150),
    "fashion-mnist": Case(2000, 100),
}
SEEDS = {"default": 3, "crop-flip": 3, "trivial": 3, "screen": 1, "paper": 1, "random": 1}
# Defaults are chosen on the even test images, and the table shows the odd ones.
HALVES = {"tuning_half": slice(0, None, 2), "final_half": slice(1, None, 2)}


def screen_without_tpe(screen: Screen) -> Policy:
    """Two random operations of the screened space, each with p = 0.5 and a uniform magnitude up to its ceiling."""
    space = Space.of_screen(screen)
    rng = np.random.default_rng(0)
    rows = [[space.step(str(op), 0.5, rng.random()) for op in rng.choice(list(space.ceilings), 2)] for _ in range(500)]
    return Policy(fill=space.fill, always=space.always, sub_policies=rows)


def papers_algorithm(default: SearchResult, workers: int | None) -> Policy:
    """On the default search's fold models, with one round and 128 images of D_A so that a CPU can afford it."""
    settings = AlgorithmSettings(preset="paper", rounds=1, slice=128)
    data = default.data
    folder = default.run.with_name(f"{default.run.name}-paper")
    shutil.copytree(default.run / "folds", folder / "folds", dirs_exist_ok=True)
    plan = Plan.of(AlgorithmSettings(), data)
    with open_pool(WorkerSettings(workers=workers), "auto", settings.folds) as pool:
        context = SearchContext(data.train.loaded(), plan, settings, pool.device)
        return Search(context, data.classes, folder, pool, TerminalProgress()).fast_autoaugment()


def measure(name: str, wanted: list[tuple[str, int]], workers: int | None) -> pd.DataFrame:
    dataset = name if name in NAMES else Path(os.environ["FAA_DATA"], name)
    options = {"image_size": 32, "subset": CASES[name].subset}
    progress = TerminalProgress()
    data = load_data(dataset, DataSettings(**options), progress)

    @cache
    def default() -> SearchResult:
        return search(
            SearchSettings(
                dataset=dataset, out=f"runs/table/{name}.json", workers=workers, progress=progress, **options
            )
        )

    def policy(arm: str) -> PolicyLike:
        match arm:
            case "default":
                return default().policy
            case "screen":
                return screen_without_tpe(Screen.read(default().run))
            case "paper":
                return papers_algorithm(default(), workers)
        return arm

    trainings = {(arm, seed): TrainingSpec(resolve(policy(arm), seed), seed) for arm, seed in wanted}
    with Benchmark.open(data, CompareSettings(epochs=CASES[name].epochs, workers=workers, progress=progress)) as bench:
        predicted = bench.predictions(trainings)
    return pd.DataFrame(
        {"dataset": name, "arm": arm, "seed": seed}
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
    for name in arguments.datasets:
        done = set(pd.read_csv(file).set_index(["dataset", "arm", "seed"]).index) if file.exists() else set()
        wanted = [(arm, seed) for arm in arguments.arms for seed in range(SEEDS[arm]) if (name, arm, seed) not in done]
        if wanted:
            file.parent.mkdir(parents=True, exist_ok=True)
            measure(name, wanted, arguments.workers).to_csv(file, mode="a", header=not file.exists(), index=False)
    print(markdown(pd.read_csv(file)))


if __name__ == "__main__":
    main()
