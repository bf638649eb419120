"""Ray Tune as a pool of workers. Ray must be running: see cluster.py.

A worker takes seconds to import torch, and every `Tuner.fit` starts new ones. So one `fit` lasts as long as the pool,
in a thread, and a `Searcher` feeds it each stage's units as the algorithm comes to them.
"""

import logging
import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from queue import Empty
from threading import Thread
from typing import Any, Self

import numpy as np
import ray
from ray import tune

from faa.data.images import Images
from faa.errors import RunError
from faa.parallel.cluster import Capacity
from faa.parallel.trainable import UnitTrainable, Update
from faa.parallel.tune_hooks import DeliverResults, Exchange, KeepLogs, StopWhenNeeded, UnitSearcher
from faa.parallel.units import Receiver, Unit, drop, run_unit
from faa.progress import Advance

_PATIENCE = 180  # seconds for which a cluster may have no node that fits a unit


class TunePool:
    """Tune's workers and, if it `takes_part`, this process, which has paid for torch's imports and memory already."""

    def __init__(
        self, capacity: Capacity, callbacks: Sequence[Any], folder: Path | None, takes_part: bool = False
    ) -> None:
        self.workers = capacity.workers + takes_part
        self._takes_part = takes_part
        self.device = capacity.device
        self._capacity = capacity
        self._exchange = Exchange()
        self._callbacks = [DeliverResults(self._exchange, capacity.workers), *callbacks]
        if callbacks and folder:
            self._callbacks.append(KeepLogs(folder.absolute() / "tune"))
        self._numbers = count()
        self._tuner = Thread(target=self._fit, daemon=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._exchange.failed |= kind is not None
        self._exchange.closed = True
        if self._tuner.is_alive():
            self._tuner.join()

    def shareable(self, images: Images) -> Images:
        """Load images that other nodes need, since those can't read our cache."""
        return images.loaded() if self._capacity.is_private else replace(images, pixels=np.asarray(images.pixels))

    def run(
        self,
        unit: Unit,
        shared: Any,
        jobs: Mapping[Any, Any],
        finished: Receiver,
        advance: Advance,
        noted: Receiver = drop,
    ) -> None:
        threads = self._capacity.threads
        stored = ray.put(shared)
        unfinished = {next(self._numbers): key for key in jobs}
        for number, key in unfinished.items():
            job = ray.put((unit, stored, jobs[key], threads))
            self._exchange.waiting.append({"number": number, "name": _name(unit, key), "job": job})
        if jobs and self._tuner.ident is None:
            self._tuner.start()

        def deliver(number: int, update: Update) -> None:
            for amount, note in update.reports:
                if note is not None:
                    noted(unfinished[number], note)
                advance(amount)
            if update.failure:  # units are deterministic, so this is not one to retry
                raise RunError(f"A worker failed: {update.failure}")
            if update.finished:
                finished(unfinished.pop(number), update.result)

        def report(number: int, amount: float, note: Any = None, **metrics: float) -> None:
            deliver(number, Update([(amount, note)]))
            while not self._exchange.events.empty():
                deliver(*self._next_update())

        while unfinished:
            if (own := self._take_a_unit(len(unfinished))) is None:
                deliver(*self._next_update())
            else:
                result = run_unit(unit, shared, jobs[unfinished[own]], partial(report, own), threads)
                finished(unfinished.pop(own), result)

    def _take_a_unit(self, unfinished: int) -> int | None:
        """Take the last waiting unit for this process, if that leaves one for each of Tune's workers.

        Tune would let an idle worker go. And a unit that has killed its worker waits first, so it never comes here.
        """
        if self._takes_part and unfinished > self._capacity.workers:
            with suppress(IndexError):  # Tune's thread has taken it
                return self._exchange.waiting.pop()["number"]
        return None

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
        os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(self._capacity.workers)  # see `cluster.tune_environment`
        logger = logging.getLogger("ray.tune")
        level = logger.level
        logger.setLevel(logging.CRITICAL)  # it prints a traceback for every worker that it then replaces
        try:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as storage:
                self._new_tuner(storage).fit()
        except BaseException as error:  # one of a user's callbacks, say
            self._exchange.events.put((None, RunError(f"Ray Tune failed: {error!r}")))
        finally:
            logger.setLevel(level)

    def _new_tuner(self, storage: str) -> tune.Tuner:
        return tune.Tuner(
            tune.with_resources(UnitTrainable, self._capacity.needs),
            tune_config=tune.TuneConfig(
                search_alg=UnitSearcher(self._exchange, self._capacity.workers),
                num_samples=-1,
                reuse_actors=True,
                trial_name_creator=lambda trial: trial.config["name"],
                trial_dirname_creator=lambda trial: str(trial.config["number"]),
            ),
            run_config=tune.RunConfig(
                name="faa",
                storage_path=storage,
                verbose=0,
                stop=StopWhenNeeded(self._exchange),
                callbacks=self._callbacks,
                failure_config=tune.FailureConfig(max_failures=-1),  # `DeliverResults` sets the limit
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )


def _name(unit: Unit, key: Any) -> str:
    """Return a trial's name, such as `run_study-refit-gain-0-1`."""
    return f"{getattr(unit, '__name__', 'unit').lstrip('_')}-{getattr(key, 'stem', key)}"
