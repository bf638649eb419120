"""Whole commands, from the start of Python to its exit."""

import subprocess
import sys
import time
from collections.abc import Iterator

import numpy as np
import torch
from stopwatch import Row

ON_A_GPU = {
    "`--preset paper` search": ("search --preset paper", 300),
    "100-epoch Case 1 YOTO run": ("train --imbalance step:20 --policy cifar10 --yoto --epochs 100", 90),
}


def seconds_of(arguments: str) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "faa", *arguments.split()], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def help_rows() -> Iterator[Row]:
    low, median, high = np.quantile([seconds_of("--help") for _ in range(11)], [0.25, 0.5, 0.75]).tolist()
    yield Row("`faa --help`", f"{median:.2f} s ({low:.2f} to {high:.2f})", "0.3 s", median <= 0.3)


def gpu_rows() -> Iterator[Row]:
    for work, (arguments, limit) in ON_A_GPU.items():
        if not torch.cuda.is_available():
            yield Row(f"On an H100: {work}", "Not measured: no GPU", f"{limit} s")
            continue
        seconds = seconds_of(f"{arguments} --dataset cifar10 --device cuda")
        yield Row(f"On {torch.cuda.get_device_name()}: {work}", f"{seconds:.0f} s", f"{limit} s", seconds <= limit)
