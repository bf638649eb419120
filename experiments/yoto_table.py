"""The YOTO tables and curve of docs/results.md: the reference's three cases, and long-tailed CIFAR at ratio 100.

    python experiments/yoto_table.py

Full size on a GPU, and scaled down on a CPU. Needs cifar10 and cifar100 in $FAA_DATA, and cifar10-15k when scaled. Rows
that the results file already holds are not run again, so this can be stopped and continued.
"""

import argparse
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from probe import DINOV2, probe

from faa import Policy, evaluate, search_policy
from faa.cli.terminal import TerminalProgress
from faa.commands.settings import TrainSettings
from faa.commands.train import train
from faa.data.findings import Findings
from faa.data.images import Source
from faa.data.loading import THUMBNAILS, load_data
from faa.data.opening import OpenDataset
from faa.data.settings import DataSettings
from faa.data.split.sampling import proportional_subset
from faa.devices import pick_device
from faa.evaluation.metrics import Scores
from faa.report.plots import save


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
PROBE = "frozen probe"
SEARCHED = "searched"  # stands for a policy searched on the case's imbalanced training images
ARMS: dict[str, dict[str, Any]] = {
    "YOTO, policy": {"yoto": True, "policy": SEARCHED},
    "plain, crop-flip": {"policy": "crop-flip"},
    "YOTO, crop-flip": {"yoto": True, "policy": "crop-flip"},
    "reference YOTO": {"preset": "paper", "yoto": True},
}


@cache
def source(name: str, scaled: bool) -> Source:
    """Scaled down, that is 10,000 training and 5,000 test images before any class is thinned."""
    dataset = Path(os.environ["FAA_DATA"], "cifar10-15k") if scaled and name == "cifar10" else name
    opened = OpenDataset.of(dataset, DataSettings(), Findings())
    whole = replace(opened.read(opened.decoding(THUMBNAILS), TerminalProgress()), published=True)
    sizes = {"train": 10_000, "test": 5_000}
    rng = np.random.default_rng(0)
    parts = {split: part[proportional_subset(part.labels, sizes[split], rng)] for split, part in whole.splits.items()}
    return replace(whole, splits=parts) if scaled else whole


@cache
def searched(name: str, scaled: bool, workers: int | None) -> Policy:
    case = CASES[name]
    out = f"runs/table/{name}{'-scaled' if scaled else ''}.json"
    images = source(case.dataset, scaled)
    return search_policy(images, imbalance=case.imbalance, out=out, workers=workers, progress=TerminalProgress())


def measure(
    name: str, arm: str, seed: int, scaled: bool, sizes: dict[str, int], workers: int | None
) -> Iterator[dict[str, Any]]:
    """A row for each β of a model and, for a plain one, for each τ of post-hoc adjustment."""
    case = CASES[name]
    progress = TerminalProgress()
    images = source(case.dataset, scaled)
    if arm == PROBE:
        scores = probe(load_data(images, DataSettings(imbalance=case.imbalance), progress), DINOV2, side=112)
        yield {"case": name, "arm": arm, "seed": seed, "setting": 0, "chosen": True} | in_percent(scores)
        return
    options = ARMS[arm] | (
        {"width": 16, "epochs": 30 if name == "case1" else 20} if scaled else {"epochs": case.epochs}
    )
    options |= sizes
    if options.get("policy") == SEARCHED:
        options["policy"] = searched(name, scaled, workers)
    trained = train(
        TrainSettings(
            dataset=images, imbalance=case.imbalance, model=case.model, seed=seed, progress=progress, **options
        )
    )
    result = evaluate(trained, progress=progress)
    points = [(arm, beta, beta == result.chosen_beta, scores) for beta, scores in result.sweep.items()]
    if result.chosen_beta == 0 and len(points) == 1:
        points += [(f"{arm}, post-hoc", tau, tau == 1, scores) for tau, scores in result.post_hoc.items()]
    for label, setting, chosen, scores in points:
        yield {"case": name, "arm": label, "seed": seed, "setting": setting, "chosen": chosen} | in_percent(scores)


def in_percent(scores: Scores) -> dict[str, float]:
    parts = {"all": scores.balanced_accuracy, "major": scores.major_accuracy, "minor": scores.minor_accuracy}
    return {part: round(100 * value, 2) for part, value in parts.items()}


def markdown(results: pd.DataFrame) -> str:
    """Accuracy on all / major / minor classes, as means over seeds, with the standard deviation of the first."""

    def cell(rows: pd.DataFrame) -> str:
        spread = f" ± {rows['all'].std():.1f}" if len(rows) > 1 else ""
        return f"{rows['all'].mean():.1f}{spread} / {rows.major.mean():.1f} / {rows.minor.mean():.1f}"

    lines = [["Case", "Arm", "Seeds", "Chosen setting", "Smallest β", "Largest β"], ["---"] * 6]
    for name in CASES:
        for arm in (trained + suffix for trained in (*ARMS, PROBE) for suffix in ("", ", post-hoc")):
            if len(rows := results[(results.case == name) & (results.arm == arm)]):
                ends = (rows[rows.setting == end] for end in (rows.setting.min(), rows.setting.max()))
                cells = [cell(end) if "YOTO" in arm else "" for end in ends]
                lines.append([name, arm, str(rows.seed.nunique()), cell(rows[rows.chosen]), *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def curve(results: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8.5, 4.6), layout="constrained")
    axes = figure.subplots()
    for arm, rows in results[(results.case == "case1") & ~results.arm.isin(["plain, crop-flip", PROBE])].groupby("arm"):
        means = rows.groupby("setting")[["major", "minor"]].mean()
        style = "o-" if "YOTO" in arm else ".--"
        axes.plot(means.major, means.minor, style, label=arm, markersize=5)
    axes.set(xlabel="Major classes, %", ylabel="Minor classes, %")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, loc="outside right upper")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--size", choices=("scaled", "full"), default="scaled" if pick_device().type == "cpu" else "full"
    )
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--arms", nargs="+", choices=[*ARMS, PROBE], default=[*ARMS, PROBE])
    parser.add_argument("--seeds", nargs="+", type=int, help="default: 0 1 2 for case1, and 0 for the others")
    parser.add_argument("--epochs", type=int, help="in place of the case's own; the rows go to a file of their own")
    parser.add_argument("--width", type=int, help="likewise")
    parser.add_argument("--workers", type=int, help="of the searches")
    parser.add_argument("--results", type=Path)
    arguments = parser.parse_args()
    sizes = {name: value for name in ("epochs", "width") if (value := getattr(arguments, name))}
    stem = f"yoto_{arguments.size}" + "".join(f"_{value}_{name}" for name, value in sizes.items())
    file = arguments.results or Path(__file__).parent / "results" / f"{stem}.csv"
    for name in arguments.cases:
        for seed in arguments.seeds or range(3 if name == "case1" else 1):
            for arm in arguments.arms:
                if not file.exists() or (name, arm, seed) not in pd.read_csv(file, index_col=[0, 1, 2]).index.tolist():
                    rows = pd.DataFrame(measure(name, arm, seed, arguments.size == "scaled", sizes, arguments.workers))
                    rows.to_csv(file, mode="a", header=not file.exists(), index=False)
    results = pd.read_csv(file)
    print(markdown(results))
    if (results.case == "case1").any() and not sizes:
        save(curve(results), file.with_suffix(".png"))


if __name__ == "__main__":
    main()
