"""Running independent units of work, in this process or side by side on Ray."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

import torch

from faa.progress import Advance
from faa.settings import Count, Settings

# A unit takes what all units share, its own job, and a way to report progress.
Unit = Callable[[Any, Any, Advance], Any]


class Pool(Protocol):
    def __call__(
        self, unit: Unit, shared: Any, jobs: Mapping[Any, Any], finished: Callable[[Any, Any], None], advance: Advance
    ) -> None:
        """Run `unit` on every job, and call `finished` with each one's key and result as it arrives."""


class WorkerSettings(Settings):
    workers: Count | None = None
    threads: Count = 1  # of each unit: a setting of its own, since it can change rounding


def run_unit(unit: Unit, shared: Any, job: Any, advance: Advance, threads: int) -> Any:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        return unit(shared, job, advance)
    finally:
        torch.set_num_threads(before)


@contextmanager
def open_pool(settings: WorkerSettings, device: torch.device, units: int) -> Iterator[Pool]:
    """`units` is the most jobs that will be given at once. With one worker, Ray is not even imported."""
    workers = min(settings.workers or _default_workers(device, settings.threads), units)
    if workers > 1:
        from faa.search.cluster import ray_pool

        with ray_pool(workers, settings.threads, device) as pool:
            yield pool
        return

    def in_process(
        unit: Unit, shared: Any, jobs: Mapping[Any, Any], finished: Callable[[Any, Any], None], advance: Advance
    ) -> None:
        for key, job in jobs.items():
            finished(key, run_unit(unit, shared, job, advance, settings.threads))

    yield in_process


def _default_workers(device: torch.device, threads: int) -> int:
    if device.type != "cpu":
        return 1 if device.index is not None else torch.cuda.device_count() or 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(cores // threads, 1)
