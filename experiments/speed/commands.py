"""Whole commands, from the start of Python to its exit."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from checkouts import Checkout, both, current, release
from stopwatch import Row

_IMPORT = """
import time, torchvision.transforms.v2
began = time.perf_counter()
from faa import PolicyTransform
PolicyTransform("cifar10")
print(time.perf_counter() - began)
"""


def _quartiles(seconds: list[float]) -> str:
    low, median, high = np.quantile(seconds, [0.25, 0.5, 0.75]).tolist()
    return f"{median:.2f} s ({low:.2f} to {high:.2f})"


def _against_release(before: float, now: float) -> str:
    return f"{before / now:.1f}× as fast as version 0.3.0"


def search_rows() -> Iterator[Row]:
    works = ("`faa search --dataset cifar10 --folds 5`, the first time", "With the images in the cache")
    for run, work in enumerate(works):
        before, now = (each.faa(f"search --dataset cifar10 --folds 5 --device cpu --run s{run}") for each in both())
        yield Row(work, f"{now}: {_against_release(before.seconds, now.seconds)}, with its {before.gigabytes:.1f} GB")


def compare_rows() -> Iterator[Row]:
    def per_epoch(checkout: Checkout) -> float:
        """The difference between two lengths, which leaves out the start and the scoring."""
        command = "compare --policy cifar10 --dataset cifar10 --device cpu --seeds 1 --epochs"
        checkout.faa("inspect --dataset cifar10")  # fills the cache
        short, long = (checkout.faa(f"{command} {epochs}").seconds for epochs in (1, 11))
        return (long - short) / 10

    before, now = map(per_epoch, both())
    yield Row("`faa compare --policy cifar10`, for each epoch", f"{now:.1f} s: {_against_release(before, now)}")


def pretrained_rows() -> Iterator[Row]:
    """The README's two commands, and the same with the head alone."""
    clothing = Path(os.environ["FAA_DATA"], "clothing")

    def trained(checkout: Checkout, flags: str = "") -> tuple[float, float]:
        cost = checkout.faa(f"train --policy policies/clothing.json --pretrained --yoto --run photos {flags}")
        best = json.loads(checkout.faa("eval photos --json").output)["sweep"][-1]
        return cost.seconds, 100 * best["balanced_accuracy"]

    before, now = (each.faa(f"search --dataset {clothing} --pretrained").seconds for each in both())
    seconds, accuracy = trained(release())
    before += seconds
    yield Row("Version 0.3.0's two `--pretrained` commands on the clothing", f"{before:.0f} s for {accuracy:.1f}%")
    twin = Checkout(current().folder.copy(Path("twin").absolute()))  # so that both trainings find the search's cache
    for checkout, work, flags in ((twin, "Today's, with `--epochs 0`", "--epochs 0"), (current(), "Today's", "")):
        seconds, accuracy = trained(checkout, flags)
        yield Row(work, f"{now + seconds:.0f} s for {accuracy:.1f}%, of which the search takes {now:.0f} s")


def eval_rows() -> Iterator[Row]:
    current().faa("train --dataset cifar10 --subset 1000 --yoto --width 16 --epochs 1 --device cpu --run scored")
    seconds = current().faa("eval scored --device cpu").seconds
    imports = current().python("-c", "import faa.commands.evaluate").seconds
    yield Row("`faa eval` after `faa train`, 10,000 images", f"{seconds:.1f} s; imports take {imports:.1f} s")


def start_rows() -> Iterator[Row]:
    def seconds_of(command: str) -> float:
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "faa", *command.split()], capture_output=True, check=False)
        return time.perf_counter() - began

    for command in ("--help", "search --dataset cifar10 --folds 0"):
        yield Row(f"`faa {command}`", _quartiles([seconds_of(command) for _ in range(7)]))
    imports = [float(current().python("-c", _IMPORT).output) for _ in range(7)]
    yield Row("Importing and building `PolicyTransform`, beyond torchvision", _quartiles(imports))
