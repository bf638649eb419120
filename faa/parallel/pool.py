"""Running independent units of work, in this process or side by side on Ray Tune."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from faa.data.images import Images
from faa.devices import pick_device
from faa.machine import usable_cores, usable_memory
from faa.parallel.settings import WorkerSettings
from faa.parallel.units import Pool, Receiver, Unit, drop, run_unit
from faa.progress import Advance

_WORKER_MEMORY = 2**30  # bytes: torch and Ray, and a batch's feature maps


@dataclass(frozen=True)
class _InProcess:
    device: torch.device
    threads: int
    workers: int = 1

    def shareable(self, images: Images) -> Images:
        return images.loaded()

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

            def report(amount: float, note: Any = None, key: Any = key, **metrics: float) -> None:
                if note is not None:
                    noted(key, note)
                advance(amount)

            finished(key, run_unit(unit, shared, job, report, self.threads))


def check_device(settings: WorkerSettings, name: str) -> None:
    """Fail before any work if it isn't here. A cluster's devices are known only once it has been joined."""
    if not (settings.ray_address and name == "cuda"):
        pick_device(name)


@contextmanager
def open_pool(settings: WorkerSettings, device: str, units: int, folder: Path | None = None) -> Iterator[Pool]:
    """`units` is the most jobs that will be given at once. What Tune's loggers write is kept in `folder`.

    With one local worker and no callbacks, Ray is not even imported.
    """
    takes_part = False
    if not settings.ray_address:
        here = pick_device(device)
        workers = min(settings.workers or local_workers(here, settings.threads), units)
        if workers == 1 and not settings.callbacks:
            yield _InProcess(here, settings.threads)
            return
        takes_part = here.type == "cpu" and not settings.callbacks  # which would miss the units that Tune doesn't run
    from faa.parallel import cluster

    if settings.ray_address:
        started = cluster.joined(settings, device, units)
    else:
        started = cluster.local(workers - takes_part, settings.threads, here)
    # Ray prints its complaints where our result belongs.
    with redirect_stdout(sys.stderr), cluster.tune_environment(), started as capacity:
        from faa.parallel.tune import TunePool  # only now that Ray is confined

        with TunePool(capacity, settings.callbacks, folder, takes_part) as pool:
            yield pool


def local_workers(device: torch.device, threads: int) -> int:
    """Return the default number of workers: as many as the cores and the memory allow, but one on a GPU."""
    if device.type != "cpu":
        return 1
    return max(min(usable_cores() // threads, usable_memory() // _WORKER_MEMORY - 1), 1)  # less one for the data
