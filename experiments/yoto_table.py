"""The YOTO table of docs/results.md: the reference's three cases, and long-tailed CIFAR at ratio 100.

    python experiments/yoto_table.py

It compares like with like: the arms share their policy, their recipe and their seeds, and are scored on one view. It is
at full size on a GPU, and scaled down on a CPU. $FAA_DATA must hold cifar10 and cifar100. Rows that the results file
already holds are not run again, so this can be stopped and continued.
"""

import argparse
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from faa import Policy, evaluate, search_policy
from faa.cli.terminal import TerminalProgress
from faa.commands.settings import TrainSettings
from faa.commands.train import train
from faa.data.images import Images
from faa.data.loading import load_data
from faa.data.settings import DataSettings
from faa.data.split.sampling import proportional_subset
from faa.devices import pick_device
from faa.evaluation.metrics import Scores
from faa.models.beta_range import BetaRange
from faa.progress import Progress


class Case(NamedTuple):
    dataset: str
    imbalance: str
    model: str
    epochs: int  # at full size


CASES = {
    "case1": Case("cifar10", "step:20", "resnet18", 100),
    "case2": Case("cifar100", "half:20", "resnet18", 100),
    "case3": Case("cifar100", "half:10", "resnet18", 100),
    "cifar10-lt": Case("cifar10", "longtail:100", "resnet32", 200),
    "cifar100-lt": Case("cifar100", "longtail:100", "resnet32", 200),
}
SETTINGS = ("small β", "middle β", "large β")
ARMS = ("YOTO", "post-hoc", *SETTINGS)  # each of the last three is a model that is trained for that one β


@cache
def dataset(name: str, is_scaled: bool) -> Any:
    """Scaled down, it has 10,000 training and 5,000 test images before any class is thinned."""
    if not is_scaled:
        return name
    data = load_data(name, DataSettings(), Progress())

    def subset(images: Images, size: int) -> tuple[np.ndarray, np.ndarray]:
        chosen = images[proportional_subset(images.labels, size, np.random.default_rng(0))]
        return np.asarray(chosen.pixels), chosen.labels

    return {"train": subset(data.train, 10_000), "test": subset(data.test, 5_000)}


@cache
def searched(name: str, is_scaled: bool, workers: int | None) -> Policy:
    """Search on the imbalanced training images alone."""
    case = CASES[name]
    out = f"runs/table/{name}{'-scaled' if is_scaled else ''}.json"
    images = dataset(case.dataset, is_scaled)
    return search_policy(images, imbalance=case.imbalance, out=out, workers=workers, progress=TerminalProgress())


@cache
def betas(name: str, is_scaled: bool) -> dict[str, float]:
    """Return the ends and the middle of the case's β grid."""
    case = CASES[name]
    counts = load_data(dataset(case.dataset, is_scaled), DataSettings(imbalance=case.imbalance), Progress()).counts
    return dict(zip(SETTINGS, BetaRange.spanning(int(counts.min()), int(counts.max())).grid(3), strict=True))


def measure(name: str, arm: str, seed: int, is_scaled: bool, options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield a row for each β of a YOTO model, and else one."""
    case = CASES[name]
    progress = TerminalProgress()
    grid = betas(name, is_scaled)
    size = {"width": 16, "epochs": 30 if name == "case1" else 20} if is_scaled else {"epochs": case.epochs}
    settings = TrainSettings(
        dataset=dataset(case.dataset, is_scaled),
        imbalance=case.imbalance,
        model=case.model,
        yoto=arm == "YOTO",
        beta=grid.get(arm),
        views=1,
        seed=seed,
        progress=progress,
        **size | options,
    )
    result = evaluate(train(settings), progress=progress)
    row = {"case": name, "arm": arm, "seed": seed}
    if arm == "post-hoc":
        yield row | {"beta": 0, "setting": None} | in_percent(result.post_hoc[1])
        return
    names = {beta: setting for setting, beta in grid.items()}
    for beta, scores in result.sweep.items():
        yield row | {"beta": beta, "setting": names.get(beta)} | in_percent(scores)


def in_percent(scores: Scores) -> dict[str, float]:
    parts = {"all": scores.balanced_accuracy, "major": scores.major_accuracy, "minor": scores.minor_accuracy}
    return {part: round(100 * value, 2) for part, value in parts.items()}


def summary(results: pd.DataFrame) -> pd.DataFrame:
    """Return balanced accuracy over the seeds. A YOTO model's default is its largest β."""
    named = results.fillna({"setting": ""})[results.setting.notna() | (results.arm == "post-hoc")]
    return named.groupby(["case", "setting", "arm"])["all"].agg(["count", "mean", "std"]).round(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--size", choices=("scaled", "full"), default="scaled" if pick_device().type == "cpu" else "full"
    )
    parser.add_argument("--cases", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--epochs", type=int, help="in place of the case's own; the rows go to a file of their own")
    parser.add_argument("--width", type=int, help="likewise")
    parser.add_argument("--workers", type=int, help="of the searches")
    parser.add_argument("--results", type=Path)
    arguments = parser.parse_args()
    is_scaled = arguments.size == "scaled"
    sizes = {name: value for name in ("epochs", "width") if (value := getattr(arguments, name))}
    stem = f"yoto_{arguments.size}" + "".join(f"_{value}_{name}" for name, value in sizes.items())
    file = arguments.results or Path(__file__).parent / "results" / f"{stem}.csv"
    for seed, name, arm in product(arguments.seeds, arguments.cases, arguments.arms):
        if not file.exists() or (name, arm, seed) not in pd.read_csv(file, index_col=[0, 1, 2]).index.tolist():
            options = sizes | {"policy": searched(name, is_scaled, arguments.workers)}
            rows = pd.DataFrame(measure(name, arm, seed, is_scaled, options))
            rows.to_csv(file, mode="a", header=not file.exists(), index=False)
    print(summary(pd.read_csv(file)).to_string())


if __name__ == "__main__":
    main()
