"""The worker's side of Ray Tune: a trial that runs one unit."""

import gc
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from threading import Event
from time import sleep
from typing import Any, NamedTuple

import ray
from ray.tune import Trainable

UPDATE = "faa_update"  # the key of a result's part that is for us, and not for loggers
_REPORT_SECONDS = 0.5  # each report is a round trip to the driver
_IDLE_SECONDS = 0.1


class Update(NamedTuple):
    reports: list[tuple[float, Any]]  # amounts of progress, and notes
    finished: bool = False
    result: Any = None
    failure: str | None = None


class _Cancelled(BaseException):
    pass


@cache
def _unit_thread() -> ThreadPoolExecutor:
    """Return the one thread for all units, since malloc and oneDNN keep memory for each thread."""
    return ThreadPoolExecutor(1)


class UnitTrainable(Trainable):
    """Runs a unit in a thread, which leaves the actor free to answer Tune."""

    def setup(self, config: dict[str, Any]) -> None:
        gc.set_threshold(50_000)  # as the command line does, for the sake of torch's imports
        self._reports = deque[tuple[float, Any]]()
        self._metrics = {"progress": 0.0}
        self._cancelled = Event()
        self._job = config["job"]
        self._outcome: Future[Any] | None = None
        self._delivered = False
        self._greeted = False

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Take over another trial, without importing torch again."""
        self._cancelled.set()
        if self._outcome:
            wait([self._outcome])
        self.setup(new_config)
        return True

    def cleanup(self) -> None:
        self._cancelled.set()

    def step(self) -> dict[str, Any]:
        if not self._greeted:  # so that the driver can tell a unit that kills its worker from one that got a dead one
            self._greeted = True
            return self._metrics | {UPDATE: Update([])}
        if self._outcome is None:
            self._outcome = _unit_thread().submit(self._work)
        if self._delivered:
            sleep(_IDLE_SECONDS)
            return self._metrics | {UPDATE: Update([])}
        self._delivered = bool(wait([self._outcome], _REPORT_SECONDS).done)
        update = Update([self._reports.popleft() for _ in range(len(self._reports))], self._delivered)
        if update.finished and (error := self._outcome.exception()):
            update = update._replace(failure=str(error) or repr(error))
        elif update.finished:
            update = update._replace(result=self._outcome.result())
        return self._metrics | {UPDATE: update}

    def _work(self) -> Any:
        from faa.parallel.units import run_unit  # and torch with it, so only after `setup`

        unit, shared, job, threads = ray.get(self._job)
        return run_unit(unit, ray.get(shared), job, self._report, threads)

    def _report(self, amount: float, note: Any = None, **metrics: float) -> None:
        if self._cancelled.is_set():
            raise _Cancelled
        self._reports.append((amount, note))
        self._metrics = self._metrics | metrics | {"progress": self._metrics["progress"] + amount}
