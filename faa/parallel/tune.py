"""Ray Tune as a pool of workers. Ray must be running: see cluster.py.

A worker takes seconds to import torch, and every `Tuner.fit` starts new ones. So one `fit` lasts as long as the pool,
in a thread, and a `Searcher` feeds it each stage's units as the algorithm comes to them.
"""

import logging
import os
import shutil
import tempfile
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, Self
from unittest import mock

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from faa.errors import RunError
from faa.parallel.cluster import Capacity
from faa.parallel.trainable import UPDATE, UnitTrainable, Update
from faa.parallel.units import Receiver, Unit, drop
from faa.progress import Advance

_RETRIES = 2  # of a unit whose process or node has died
_PATIENCE = 180  # seconds for which a cluster may have no node that fits a unit
_ENVIRONMENT = {
    "RAY_AIR_NEW_OUTPUT": "0",  # which prints at any verbosity
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),  # our run folder is what a run continues from
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
}


class _Exchange:
    """What passes between the algorithm's thread and Tune's."""

    def __init__(self) -> None:
        self.waiting = deque[dict[str, Any]]()  # the configs of units that are not trials yet
        self.events = SimpleQueue[tuple[int | None, Update | BaseException]]()  # by the unit's number
        self.delivered = set[int]()
        self.pending = False  # a trial is waiting for a worker
        self.closed = False
        self.failed = False

    def __reduce__(self) -> tuple[Any, ...]:
        """Tune pickles its searcher and stopper for a restore that we never ask for."""
        return _Exchange, ()


class _Units(Searcher):
    def __init__(self, exchange: _Exchange, workers: int) -> None:
        super().__init__(metric="progress", mode="max")
        self._exchange = exchange
        self._workers = workers
        self._live = set[str]()

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        if self._exchange.closed or self._exchange.failed:
            return Searcher.FINISHED
        if not self._exchange.waiting or len(self._live) >= self._workers:
            return None
        self._live.add(trial_id)
        return self._exchange.waiting.popleft()

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self._live.discard(trial_id)

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _WhenNeeded(tune.Stopper):
    """Tune lets an idle worker go. So a finished trial stays on, until another needs its worker."""

    def __init__(self, exchange: _Exchange) -> None:
        self._exchange = exchange

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        exchange = self._exchange
        finished = result[UPDATE].finished or result["config"]["number"] in exchange.delivered
        return finished and (bool(exchange.waiting) or exchange.pending or exchange.closed)

    def stop_all(self) -> bool:
        return self._exchange.failed or (self._exchange.closed and self._exchange.pending)


class _Deliver(tune.Callback):
    """Comes before the user's callbacks, and takes out of each result what isn't for them."""

    def __init__(self, exchange: _Exchange, workers: int) -> None:
        self._exchange = exchange
        self._workers = workers
        self._begun = set[int]()
        self._deaths = Counter[int]()
        self._false_starts = Counter[int]()

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self._exchange.pending = any(trial.status == Trial.PENDING for trial in trials)

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, result: Any, **info: Any) -> None:
        update = result.pop(UPDATE)
        number = trial.config["number"]
        self._begun.add(number)
        if number not in self._exchange.delivered:  # Tune runs it again if its node dies just after it has reported
            self._exchange.events.put((number, update))
        if update.finished:
            self._exchange.delivered.add(number)

    def on_trial_recover(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._count_failure(trial)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        """Tune doesn't retry a trial that it has handed to a worker which was already dead."""
        self._count_failure(trial)
        if trial.config["number"] not in self._exchange.delivered:
            self._exchange.waiting.appendleft(trial.config)

    def _count_failure(self, trial: Trial) -> None:
        """A lost node takes its idle workers with it, and a unit may be handed each of those in turn."""
        number = trial.config["number"]
        (self._deaths if number in self._begun else self._false_starts)[number] += 1
        self._begun.discard(number)
        hopeless = self._deaths[number] > _RETRIES or self._false_starts[number] > _RETRIES + self._workers
        if hopeless and number not in self._exchange.delivered:
            self._exchange.failed = True
            self._exchange.events.put((None, _died(trial.get_error())))


class _KeepLogs(tune.Callback):
    """Loggers write into Ray's temporary folder. Nothing that we keep is a pickle."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        for file in Path(trial.local_path).glob("*"):
            if file.is_file() and file.suffix != ".pkl":
                (self._folder / str(trial)).mkdir(parents=True, exist_ok=True)
                shutil.copy(file, self._folder / str(trial))


class TunePool:
    def __init__(self, capacity: Capacity, callbacks: Sequence[Any], folder: Path | None) -> None:
        self.workers = capacity.workers
        self.device = capacity.device
        self._capacity = capacity
        self._exchange = _Exchange()
        self._callbacks = [_Deliver(self._exchange, self.workers), *callbacks]
        if callbacks and folder:
            self._callbacks.append(_KeepLogs(folder.absolute() / "tune"))
        self._numbers = count()
        self._tuner = Thread(target=self._fit, daemon=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._exchange.failed |= kind is not None
        self._exchange.closed = True
        if self._tuner.is_alive():
            self._tuner.join()

    def run(
        self,
        unit: Unit,
        shared: Any,
        jobs: Mapping[Any, Any],
        finished: Receiver,
        advance: Advance,
        noted: Receiver = drop,
    ) -> None:
        shared = ray.put(shared)
        unfinished = {}
        for key, job in jobs.items():
            number = next(self._numbers)
            unfinished[number] = key
            config = {"number": number, "name": _name(unit, key)}
            self._exchange.waiting.append(config | {"job": ray.put((unit, shared, job, self._capacity.threads))})
        if jobs and self._tuner.ident is None:
            self._tuner.start()
        while unfinished:
            number, update = self._next_update()
            for amount, note in update.reports:
                if note is not None:
                    noted(unfinished[number], note)
                advance(amount)
            if update.failure:  # units are deterministic, so this is not one to retry
                raise RunError(f"A worker failed: {update.failure}")
            if update.finished:
                finished(unfinished.pop(number), update.result)

    def _next_update(self) -> tuple[int, Update]:
        had_room = time.monotonic()
        while True:
            try:
                number, event = self._exchange.events.get(timeout=1)
            except Empty:
                if self._capacity.has_room():
                    had_room = time.monotonic()
                elif time.monotonic() > had_room + _PATIENCE:
                    raise RunError("No node that can run a unit is left. Add one, and run this again.") from None
                continue
            if isinstance(event, BaseException):
                raise event
            assert number is not None
            return number, event

    def _fit(self) -> None:
        environment = _ENVIRONMENT | {"TUNE_MAX_PENDING_TRIALS_PG": str(self.workers)}
        logger = logging.getLogger("ray.tune")
        level = logger.level
        logger.setLevel(logging.CRITICAL)  # it prints a traceback for every worker that it then replaces
        try:
            with (
                tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as storage,
                mock.patch.dict(os.environ, environment),
            ):
                self._new_tuner(storage).fit()
        except BaseException as error:  # one of a user's callbacks, say
            self._exchange.events.put((None, RunError(f"Ray Tune failed: {error!r}")))
        finally:
            logger.setLevel(level)

    def _new_tuner(self, storage: str) -> tune.Tuner:
        return tune.Tuner(
            tune.with_resources(UnitTrainable, self._capacity.needs),
            tune_config=tune.TuneConfig(
                search_alg=_Units(self._exchange, self.workers),
                num_samples=-1,
                reuse_actors=True,
                trial_name_creator=lambda trial: trial.config["name"],
                trial_dirname_creator=lambda trial: str(trial.config["number"]),
            ),
            run_config=tune.RunConfig(
                name="faa",
                storage_path=storage,
                verbose=0,
                stop=_WhenNeeded(self._exchange),
                callbacks=self._callbacks,
                failure_config=tune.FailureConfig(max_failures=-1),  # `_Deliver` sets the limit
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )


def _name(unit: Unit, key: Any) -> str:
    """Such as `run_chain-0-1`."""
    return f"{getattr(unit, '__name__', 'unit').lstrip('_')}-{getattr(key, 'stem', key)}"


def _died(error: Exception | None) -> RunError:
    lines = str(error).strip().splitlines()
    cause = next((line.strip() for line in reversed(lines) if "Error:" in line), "no cause given")
    return RunError(
        f"A worker died {1 + _RETRIES} times on one unit ({cause}). If memory ran out, lower --workers or --subset; on "
        "a cluster, check that every node has this version of faa. What was finished is kept."
    )
