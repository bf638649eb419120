"""Whole searches on the CPU, each in a process of its own: time, memory, and the share that the network takes."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import psutil
from stopwatch import Row


class Cost(NamedTuple):
    seconds: float
    chains: float  # seconds in the stage that tries candidates
    network: float  # seconds in forward and backward passes, summed over the workers
    workers: int
    gigabytes: float

    @property
    def outside(self) -> float:
        return 1 - self.network / self.workers / self.seconds


def rows() -> Iterator[Row]:
    first = cost("first")
    later = cost("later")
    alone = cost("alone", "--workers=1")
    long = cost("long", "--trials=2000")
    yield Row(
        "Default CIFAR-10 search",
        f"{first.seconds:.0f} s and {first.gigabytes:.1f} GB; {later.seconds:.0f} s with the images in the cache",
        "300 s and 3 GB",
        first.seconds <= 300 and first.gigabytes <= 3,
    )
    yield Row(
        "The same with ten times the trials",
        f"{long.seconds / later.seconds:.1f}× the time ({long.chains / later.chains:.1f}× in the chains), "
        f"{long.gigabytes / later.gigabytes:.2f}× the memory",
        "10×, and flat",
        long.seconds <= 10 * later.seconds and long.gigabytes <= 1.1 * later.gigabytes,
    )
    for run in (alone, later):
        work = f"Search time outside the network's passes, {run.workers} worker(s)"
        yield Row(work, f"{run.outside:.0%} of {run.seconds:.0f} s", "Under 25%", run.outside < 0.25)


def cost(name: str, *flags: str) -> Cost:
    """Memory is the peak proportional set size, summed over faa's and Ray's processes every second."""
    began = time.perf_counter()
    peak = 0
    driver = psutil.Popen([sys.executable, __file__, name, *flags], stdout=subprocess.DEVNULL)
    while driver.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(each.memory_full_info().pss for each in [driver, *driver.children(recursive=True)]))
        with suppress(psutil.TimeoutExpired):
            driver.wait(1)
    seconds = time.perf_counter() - began
    if driver.returncode:
        raise subprocess.CalledProcessError(driver.returncode, driver.args)
    return Cost(seconds, *json.loads(Path(f"{name}.cost").read_text()), peak / 1e9)


def timed(unit: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """Runs in a worker. Return the seconds of the unit's passes through a network, and its result."""
    from torch import Tensor

    from faa.models.classifier import Classifier

    spent = 0.0

    def timing(owner: type, name: str) -> Any:
        method = getattr(owner, name)

        def call(*arguments: Any) -> Any:
            nonlocal spent
            began = time.perf_counter()
            result = method(*arguments)
            spent += time.perf_counter() - began
            return result

        return mock.patch.object(owner, name, call)

    with timing(Classifier, "forward"), timing(Tensor, "backward"):
        result = unit(*arguments)
    return spent, result


class TimedPool:
    def __init__(self, pool: Any) -> None:
        self.pool = pool
        self.workers = pool.workers
        self.device = pool.device
        self.network = self.last_stage = 0.0

    def run(self, unit: Any, shared: Any, jobs: Any, finished: Any, *more: Any) -> None:
        def receive(key: Any, result: tuple[float, Any]) -> None:
            self.network += result[0]
            finished(key, result[1])

        began = time.perf_counter()
        self.pool.run(partial(timed, unit), shared, jobs, receive, *more)
        self.last_stage = time.perf_counter() - began


def search(name: str, *flags: str) -> None:
    from faa.cli.app import main
    from faa.parallel.pool import open_pool

    @contextmanager
    def open_timed_pool(*arguments: Any) -> Iterator[TimedPool]:
        with open_pool(*arguments) as opened:
            yield (pool := TimedPool(opened))
        Path(f"{name}.cost").write_text(json.dumps([pool.last_stage, pool.network, pool.workers]))

    sys.argv[1:] = ["search", "--dataset=cifar10", "--device=cpu", f"--run={name}", f"--out={name}.json", *flags]
    with mock.patch("faa.commands.search.open_pool", open_timed_pool):
        main()


if __name__ == "__main__":
    search(*sys.argv[1:])
