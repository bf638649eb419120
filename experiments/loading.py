"""The loading table of docs/results.md: time and memory as a folder of generated 64 px JPEG files grows.

python experiments/loading.py
"""

import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from PIL import Image

from faa.augment.baselines import resolve
from faa.data import cache, decoding, loading
from faa.data.loading import load_data
from faa.data.settings import DataSettings
from faa.progress import Progress
from faa.training.batches import BatchStage, DeviceDataset, epoch_batches
from faa.training.recipes import SGD

COUNTS = (10_000, 30_000, 100_000)


def measure(root: Path) -> list[float]:
    """Seconds for the columns of the table, and the peak resident memory in MB."""
    spent = []

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            began = time.perf_counter()
            result = function(*arguments)
            spent.append(time.perf_counter() - began)
            return result

        return call

    marks = [time.perf_counter()]
    # All that is done for near copies: the thumbnails, their spectra, and the search among those.
    with (
        mock.patch.object(decoding, "thumbnail_of", timed(decoding.thumbnail_of)),
        mock.patch.object(cache, "signatures_of", timed(cache.signatures_of)),
        mock.patch.object(loading, "copies_in", timed(loading.copies_in)),
    ):
        load_data(root, DataSettings(image_size=64), Progress())
    marks.append(time.perf_counter())
    data = load_data(root, DataSettings(image_size=64), Progress())
    marks.append(time.perf_counter())
    stage = BatchStage(resolve("none"), SGD, classes=10, epoch=0)
    for _ in epoch_batches(DeviceDataset(data.train.loaded(), torch.device("cpu")), stage, seed=0):
        pass
    marks.append(time.perf_counter())
    first, later, epoch = np.diff(marks)
    return [first - sum(spent), sum(spent), later, epoch, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]


def main() -> None:
    columns = ["First load, s", "And near copies, s", "Later loads, s", "Reading an epoch, s", "Peak memory, MB"]
    print(f"| Images | Pixels, MB | {' | '.join(columns)} |")
    print("|---" * 7 + "|")
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "images")
        for written, count in zip((0, *COUNTS), COUNTS, strict=False):
            for number in range(written, count):
                file = root / str(number % 10) / f"{number}.jpg"
                file.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8)).resize((64, 64)).save(file)
            os.environ["FAA_CACHE"] = str(Path(folder, f"cache-{count}"))
            with multiprocessing.get_context("spawn").Pool(1) as pool:  # a process of its own, for its own peak
                *seconds, memory = pool.apply(measure, [root])
            cells = [f"{count:,}", f"{count * 3 * 64**2 / 2**20:,.0f}", *(f"{value:.1f}" for value in seconds)]
            print(f"| {' | '.join(cells)} | {memory:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
