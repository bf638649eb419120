"""Whole commands, from the start of Python to its exit."""

import json
from collections.abc import Iterator

import numpy as np
from checkouts import Checkout, both, current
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


def search_rows() -> Iterator[Row]:
    for work, run in (
        ("`faa search --dataset cifar10 --folds 5`, the first time", 0),
        ("With the images in the cache", 1),
    ):
        before, now = (each.faa(f"search --dataset cifar10 --folds 5 --device cpu --run s{run}") for each in both())
        yield Row(work, str(before), f"{now}: {before.seconds / now.seconds:.1f}× as fast")


def compare_rows() -> Iterator[Row]:
    def margin(output: str) -> str:
        intervals = [
            arm["interval"] for arm in json.loads(output)["arms"] if arm["name"] not in ("policy", "symmetries")
        ]
        return f"±{50 * np.diff(intervals).mean():.1f} points"

    before, now = (each.faa("compare --policy cifar10 --dataset cifar10 --device cpu --json") for each in both())
    yield Row("`faa compare --policy cifar10`", str(before), f"{now}: {before.seconds / now.seconds:.1f}× as fast")
    yield Row("Its intervals, on average", margin(before.output), margin(now.output))


def eval_rows() -> Iterator[Row]:
    def again(checkout: Checkout) -> str:
        checkout.faa("train --dataset cifar10 --subset 1000 --yoto --width 16 --epochs 1 --device cpu --run scored")
        return f"{checkout.faa('eval scored --device cpu').seconds:.1f} s"

    before, first = map(again, both())
    later = current().faa("eval scored --device cpu").seconds
    imports = current().python("-c", "import faa.commands.evaluate").seconds
    yield Row(
        "`faa eval` after `faa train`, 10,000 images",
        before,
        f"{first}, then {later:.1f} s; imports take {imports:.1f} s",
    )


def start_rows() -> Iterator[Row]:
    imports = ([float(each.python("-c", _IMPORT).output) for _ in range(7)] for each in both())
    yield Row("Importing and building `PolicyTransform`, beyond torchvision", *map(_quartiles, imports))
