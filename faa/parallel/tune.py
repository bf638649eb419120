"""Ray Tune as a pool of workers. Ray must be running: see cluster.py.

A worker takes seconds to import torch, and every `Tuner.fit` starts new ones. So one `fit` lasts as long as the pool,
in a thread, and a `Searcher` feeds it each stage's units as the algorithm comes to them.
"""

import logging
import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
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
from faa.parallel.units import Receiver, Unit, drop
from faa.progress import Advance

_PATIENCE = 180  # seconds for which a cluster may have no node that fits a unit


class TunePool:
    def __init__(self, capacity: Capacity, callbacks: Sequence[Any], folder: Path | None) -> None:
        self.workers = capacity.workers
        self.device = capacity.device
        self._capacity = capacity
        self._exchange = Exchange()
        self._callbacks = [DeliverResults(self._exchange, self.workers), *callbacks]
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
        os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(self.workers)  # see `cluster.tune_environment`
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
                search_alg=UnitSearcher(self._exchange, self.workers),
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
