"""Timing rivals side by side, and the table's rows."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch

from faa.data.images import Images
from faa.data.loading import load_data
from faa.data.settings import DataSettings
from faa.progress import Progress


class Row(NamedTuple):
    work: str
    measured: str


class Ratio(NamedTuple):
    """The median of the rounds, and their quartiles."""

    median: float
    low: float
    high: float

    @classmethod
    def from_rounds(cls, slower: np.ndarray, faster: np.ndarray) -> Ratio:
        return cls(*np.quantile(slower / faster, [0.5, 0.25, 0.75]).tolist())

    def __format__(self, spec: str) -> str:
        unit = "" if spec.endswith("%") else "×"
        return f"{self.median:{spec}}{unit} ({self.low:{spec}} to {self.high:{spec}})"


def cifar(count: int) -> Images:
    return load_data("cifar10", DataSettings(subset=count), Progress()).train.loaded()


def race(rivals: Mapping[str, Callable[[], object]], rounds: int = 5, threads: int | None = 1) -> dict[str, np.ndarray]:
    """Seconds in each round, after one to warm up. Rivals take turns, so that a slow spell hits them all."""
    seconds = {name: np.empty(1 + rounds) for name in rivals}
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    for turn in range(1 + rounds):
        for name, work in rivals.items():
            began = time.perf_counter()
            work()
            seconds[name][turn] = time.perf_counter() - began
    torch.set_num_threads(before)
    return {name: times[1:] for name, times in seconds.items()}
