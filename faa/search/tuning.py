"""Ray Tune as a pool of workers. Ray must be running: see cluster.py."""

import logging
import os
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch

from faa.errors import RunError
from faa.progress import Advance
from faa.search.workers import Receiver, Unit, drop, run_unit

_QUIET_TUNE = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
}
_REPORT_EVERY = 1.0  # seconds; each report is a round trip to the driver
_RETRIES = 2  # of a unit whose process or node has died
_PATIENCE = 180  # seconds for which a cluster may have no node that fits a unit


@dataclass(frozen=True)
class _Sealed:
    """Tune flattens and inspects what a trial reports, but passes an object that it doesn't know as it is."""

    value: Any


def _trial(config: dict[str, int], unit: Unit, shared: Any, jobs: list[Any], threads: int) -> None:
    from ray import tune

    unreported, notes, due = 0.0, list[Any](), 0.0

    def send(**more: Any) -> None:
        nonlocal unreported, notes, due
        tune.report({"advance": unreported, "notes": _Sealed(notes), **more})
        unreported, notes, due = 0, [], time.monotonic() + _REPORT_EVERY

    def report(amount: float, note: Any = None) -> None:
        nonlocal unreported
        unreported += amount
        if note is not None:
            notes.append(note)
        if time.monotonic() >= due:
            send()

    try:
        result = run_unit(unit, shared, jobs[config["index"]], report, threads)
    except Exception as error:  # units are deterministic, so this is not one for Tune to retry
        send(failure=str(error) or repr(error))
    else:
        send(result=_Sealed(result))


@dataclass(frozen=True)
class TunePool:
    workers: int
    device: torch.device
    threads: int
    gpu_share: float  # of each unit

    def run(
        self,
        unit: Unit,
        shared: Any,
        jobs: Mapping[Any, Any],
        finished: Receiver,
        advance: Advance,
        noted: Receiver = drop,
    ) -> None:
        from ray import tune

        if not jobs:
            return
        pool, keys, failures = self, list(jobs), list[Exception]()

        class Relay(tune.Callback):
            def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: Any, **_: Any) -> None:
                key = keys[trial.config["index"]]
                try:
                    for note in result["notes"].value:
                        noted(key, note)
                    advance(result["advance"])
                    if "failure" in result:
                        raise RunError(f"A worker failed: {result['failure']}")
                    if "result" in result:
                        finished(key, result["result"].value)
                except Exception as error:  # a full disk, say, which Tune would bury in an error of its own
                    failures.append(error)

            def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
                failures.append(_died(trial.get_error()))

        class Stop(tune.Stopper):
            had_room = time.monotonic()

            def __call__(self, trial_id: str, result: Any) -> bool:
                return False

            def stop_all(self) -> bool:
                if pool.has_room():
                    self.had_room = time.monotonic()
                elif time.monotonic() > self.had_room + _PATIENCE:
                    failures.append(RunError("No node that can run a unit is left. Add one, and run this again."))
                return bool(failures)

        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # we report a failure ourselves, once
        with tempfile.TemporaryDirectory() as storage, mock.patch.dict(os.environ, _QUIET_TUNE):  # it stores pickles
            tune.run(
                tune.with_parameters(_trial, unit=unit, shared=shared, jobs=list(jobs.values()), threads=self.threads),
                config={"index": tune.grid_search(list(range(len(keys))))},
                resources_per_trial={"cpu": self.threads, "gpu": self.gpu_share},
                max_concurrent_trials=self.workers,
                reuse_actors=True,
                max_failures=_RETRIES,
                stop=Stop(),
                raise_on_failed_trial=False,
                callbacks=[Relay()],
                storage_path=storage,
                verbose=0,
            )
        if failures:
            raise failures[0]

    def has_room(self) -> bool:
        import ray

        nodes = (node["Resources"] for node in ray.nodes() if node["Alive"])
        return any(node.get("CPU", 0) >= self.threads and node.get("GPU", 0) >= self.gpu_share for node in nodes)


def _died(error: Exception | None) -> RunError:
    lines = str(error).strip().splitlines()
    cause = next((line.strip() for line in reversed(lines) if "Error:" in line), "no cause given")
    return RunError(
        f"A worker died {1 + _RETRIES} times on one unit ({cause}). If memory ran out, lower --workers or --subset; on "
        "a cluster, check that every node has this version of faa. What was finished is kept."
    )
