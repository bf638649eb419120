"""Ray Tune as a pool of workers. The only module that imports Ray.

A plain `ray.init()` requests cloud metadata addresses, listens on every interface and joins any cluster that it
finds. `_private_ray` prevents all three. It replaces a private function, so setup.cfg admits only the Ray versions
with which that was traced (2.61).
"""

import logging
import math
import os
import secrets
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

import torch

from faa.errors import InputError, RunError
from faa.progress import Advance
from faa.search.workers import Pool, Unit, run_unit

# Ray reads some of these once, at import, so they stay for the life of the process.
_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only, on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "TUNE_DISABLE_AUTO_INIT": "1",
}
_QUIET_TUNE = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
}
_REPORT_EVERY = 1.0  # seconds; each report is a round trip to the driver


@contextmanager
def ray_pool(workers: int, threads: int, device: torch.device) -> Iterator[Pool]:
    """Use the Ray that the calling program has started, or else a private one for the length of the block."""
    started = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    gpus = torch.cuda.device_count() if device.type == "cuda" else 0
    if gpus and device.index is not None:
        raise InputError(f"--device {device} needs --workers 1. To share one GPU, name it in CUDA_VISIBLE_DEVICES.")
    resources = {"cpu": threads, "gpu": 1 / math.ceil(workers / gpus) if gpus else 0}
    with nullcontext() if started else _private_ray(workers * threads, gpus):
        yield partial(_run_on_tune, workers, threads, resources)


@contextmanager
def _private_ray(cpus: int, gpus: int) -> Iterator[None]:
    if "ray" in sys.modules and any(os.environ.get(name) != value for name, value in _PRIVATE.items()):
        raise InputError(
            "Ray was imported before faa could confine it to this machine. Import it after the search, start it "
            "yourself with ray.init(), or pass workers=1."
        )
    # Socket paths end at 107 bytes, and macOS's own temporary folder is too deep for that.
    parent = "/tmp" if os.name == "posix" else None
    with tempfile.TemporaryDirectory(prefix="faa-", dir=parent, ignore_cleanup_errors=True) as folder:
        os.environ.update(_PRIVATE, RAY_TMPDIR=folder)
        import ray
        from ray._private import services

        if not hasattr(services, "start_api_server"):
            raise RunError(f"faa can't start Ray {ray.__version__} privately. Install Ray 2.61, or pass --workers 1.")
        try:
            # That process makes the metadata requests, and no setting turns them off.
            with mock.patch.object(services, "start_api_server", return_value=(None, None)):
                ray.init(
                    address="local",
                    include_dashboard=False,
                    resources={"TPU": 0},
                    num_cpus=cpus,
                    num_gpus=gpus,
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                )
            yield
        finally:
            ray.shutdown()
            del os.environ["RAY_TMPDIR"]


@dataclass(frozen=True)
class _Sealed:
    """Tune flattens and inspects what a trial reports, but passes an object that it doesn't know as it is."""

    value: Any


def _trial(config: dict[str, int], unit: Unit, shared: Any, jobs: list[Any], threads: int) -> None:
    from ray import tune

    unreported, due = 0.0, 0.0

    def advance(amount: float) -> None:
        nonlocal unreported, due
        unreported += amount
        if time.monotonic() >= due:
            tune.report({"advance": unreported})
            unreported, due = 0, time.monotonic() + _REPORT_EVERY

    try:
        result = run_unit(unit, shared, jobs[config["index"]], advance, threads)
    except Exception as error:
        tune.report({"advance": 0, "failure": str(error) or repr(error)})  # Tune's callbacks aren't told the cause
        raise
    tune.report({"advance": unreported, "result": _Sealed(result)})


def _run_on_tune(
    workers: int,
    threads: int,
    resources: Mapping[str, float],
    unit: Unit,
    shared: Any,
    jobs: Mapping[Any, Any],
    finished: Callable[[Any, Any], None],
    advance: Advance,
) -> None:
    from ray import tune

    if not jobs:
        return
    keys = list(jobs)
    failures: list[str] = []

    class Relay(tune.Callback):
        def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **_: Any) -> None:
            advance(result["advance"])
            if "failure" in result:
                failures.append(result["failure"])
            if "result" in result:
                finished(keys[trial.config["index"]], result["result"].value)

        def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
            failures.append("its process died, perhaps for lack of memory")

    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # we report a failure ourselves, once
    with tempfile.TemporaryDirectory() as storage, mock.patch.dict(os.environ, _QUIET_TUNE):  # Tune stores pickles
        tune.run(
            tune.with_parameters(_trial, unit=unit, shared=shared, jobs=list(jobs.values()), threads=threads),
            config={"index": tune.grid_search(list(range(len(keys))))},
            resources_per_trial=resources,
            max_concurrent_trials=workers,
            reuse_actors=True,
            fail_fast=True,
            raise_on_failed_trial=False,
            callbacks=[Relay()],
            storage_path=storage,
            verbose=0,
        )
    if failures:
        raise RunError(f"A worker failed: {failures[0]}")
