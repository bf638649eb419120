"""Running independent units of work, in this process or side by side on Ray."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from typing import Annotated, Any, Protocol

import torch
from pydantic import AfterValidator

from faa.devices import enough_memory, pick_device
from faa.progress import Advance
from faa.settings import Few, Settings

SHARING = 4  # units on one GPU, if each has a small network


class Report(Protocol):
    def __call__(self, amount: float, note: Any = None) -> None:
        """Tell the caller of progress, and perhaps of a part of the result that is worth keeping."""


Unit = Callable[[Any, Any, Report], Any]  # from what all units share and its own job, to its result
Receiver = Callable[[Any, Any], None]  # takes a job's key, and its result or one of its notes


def drop(key: Any, note: Any) -> None:
    """The `Receiver` for notes that nobody wants."""


class Pool(Protocol):
    @property
    def workers(self) -> int: ...

    @property
    def device(self) -> torch.device: ...

    def run(
        self,
        unit: Unit,
        shared: Any,
        jobs: Mapping[Any, Any],
        finished: Receiver,
        advance: Advance,
        noted: Receiver = drop,
    ) -> None:
        """Run `unit` on every job. Results and notes arrive in this process, so workers need no disk."""


def _check_address(address: str) -> str:
    """Ray would take `local` as an order to start, without the guards of cluster.py."""
    if not re.fullmatch(r"auto|[\w.-]+:\d{1,5}", address):
        raise ValueError("on a node of the cluster, give its head's host:port, or auto")
    return address


class WorkerSettings(Settings):
    workers: Few | None = None
    threads: Few = 1  # of each unit: a setting of its own, since it can change rounding
    ray_address: Annotated[str, AfterValidator(_check_address)] | None = None


def run_unit(unit: Unit, shared: Any, job: Any, report: Report, threads: int) -> Any:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with enough_memory():
            return unit(shared, job, report)
    finally:
        torch.set_num_threads(before)


@dataclass(frozen=True)
class _InProcess:
    device: torch.device
    threads: int
    workers: int = 1

    def run(
        self,
        unit: Unit,
        shared: Any,
        jobs: Mapping[Any, Any],
        finished: Receiver,
        advance: Advance,
        noted: Receiver = drop,
    ) -> None:
        for key, job in jobs.items():

            def report(amount: float, note: Any = None, key: Any = key) -> None:
                if note is not None:
                    noted(key, note)
                advance(amount)

            finished(key, run_unit(unit, shared, job, report, self.threads))


def check_device(settings: WorkerSettings, name: str) -> None:
    """Fail before any work if it isn't here. A cluster's devices are known only once it has been joined."""
    if not (settings.ray_address and name == "cuda"):
        pick_device(name)


@contextmanager
def open_pool(settings: WorkerSettings, device: str, units: int, small: bool = False) -> Iterator[Pool]:
    """`units` is the most jobs that will be given at once. With one local worker, Ray is not even imported."""
    sharing = SHARING if small else 1
    if not settings.ray_address:
        here = pick_device(device)
        workers = min(settings.workers or local_workers(here, settings.threads, sharing), units)
        if workers == 1:
            yield _InProcess(here, settings.threads)
            return
    from faa.search import cluster

    if settings.ray_address:
        opened = cluster.joined_pool(settings, device, units, sharing)
    else:
        opened = cluster.local_pool(workers, settings.threads, here)
    with redirect_stdout(sys.stderr), opened as pool:  # Ray prints its complaints where our result belongs
        yield pool


def local_workers(device: torch.device, threads: int, sharing: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if device.type == "cpu":
        return max(cores // threads, 1)
    if device.type != "cuda" or device.index is not None:
        return 1
    gpus = torch.cuda.device_count()
    return gpus * max(min(sharing, cores // threads // gpus), 1)
