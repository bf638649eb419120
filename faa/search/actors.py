"""Ray actors as a pool of workers. Ray must be running: see cluster.py.

A worker takes seconds to import torch, so it lives as long as the pool, and runs one unit after another.
"""

import time
from collections import Counter, deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import torch

from faa.errors import RunError
from faa.progress import Advance
from faa.search.workers import Receiver, Unit, drop, run_unit

_NEWS_EVERY = 0.5  # seconds; each is a round trip to the driver
_RETRIES = 2  # of a unit whose process or node has died
_PATIENCE = 180  # seconds for which a cluster may have no node that fits a unit


class _News(NamedTuple):
    reports: list[tuple[float, Any]]  # amounts of progress, and notes
    done: bool
    result: Any = None
    failure: str | None = None


class _Worker:
    """Its unit runs in a thread, which leaves it free to answer the driver."""

    def __init__(self) -> None:
        self._thread, self._reports = ThreadPoolExecutor(1), deque[tuple[float, Any]]()
        self._work: Future[Any] = self._thread.submit(lambda: None)

    def begin(self, unit: Unit, shared: Any, job: Any, threads: int) -> _News:
        def report(amount: float, note: Any = None) -> None:
            self._reports.append((amount, note))

        self._work = self._thread.submit(run_unit, unit, shared, job, report, threads)
        return self.news()

    def news(self) -> _News:
        done = bool(wait([self._work], _NEWS_EVERY).done)
        reports = [self._reports.popleft() for _ in range(len(self._reports))]
        if done and (error := self._work.exception()):
            return _News(reports, done, failure=str(error) or repr(error))
        return _News(reports, done, self._work.result() if done else None)


class ActorPool:
    def __init__(self, workers: int, device: torch.device, threads: int, gpu_share: float) -> None:
        self.workers, self.device, self._threads = workers, device, threads
        self._needs = {"CPU": threads, "GPU": gpu_share}  # of each worker
        self._idle: list[Any] = []
        # By the answer that we await: a worker, and its job's key. One that was only greeted has None.
        self._asked: dict[Any, tuple[Any, Any]] = {}

    def run(
        self,
        unit: Unit,
        shared: Any,
        jobs: Mapping[Any, Any],
        finished: Receiver,
        advance: Advance,
        noted: Receiver = drop,
    ) -> None:
        import ray

        waiting, unfinished, deaths, shared = deque(jobs), set(jobs), Counter[Any](), ray.put(shared)
        try:
            while unfinished:
                self._hire(min(self.workers, len(unfinished)))
                while waiting and self._idle:
                    worker, key = self._idle.pop(), waiting.popleft()
                    self._asked[worker.begin.remote(unit, shared, jobs[key], self._threads)] = worker, key
                answer = self._next_answer()
                worker, key = self._asked.pop(answer)
                try:
                    news: _News = ray.get(answer)
                except ray.exceptions.RayError as error:
                    deaths[key] += 1
                    if deaths[key] > _RETRIES * (self.workers if key is None else 1):
                        raise _died(error) from error
                    if key is not None:
                        waiting.appendleft(key)
                    while self._idle:  # they may have died with it, and would use up the job's retries
                        self._greet(self._idle.pop())
                    continue
                if news.done:
                    self._idle.append(worker)
                else:
                    self._asked[worker.news.remote()] = worker, key
                for amount, note in news.reports:
                    if note is not None:
                        noted(key, note)
                    advance(amount)
                if news.failure:  # units are deterministic, so this is not one to retry
                    raise RunError(f"A worker failed: {news.failure}")
                if news.done and key is not None:
                    finished(key, news.result)
                    unfinished.remove(key)
        except BaseException:
            self.dismiss()
            raise

    def dismiss(self) -> None:
        """End all workers, and with them any units that they are running."""
        import ray

        for worker in self._idle + [worker for worker, _ in self._asked.values()]:
            ray.kill(worker)
        self._idle, self._asked = [], {}

    def has_room(self) -> bool:
        import ray

        nodes = (node["Resources"] for node in ray.nodes() if node["Alive"])
        return any(all(node.get(name, 0) >= need for name, need in self._needs.items()) for node in nodes)

    def _hire(self, count: int) -> None:
        import ray

        for _ in range(count - len(self._idle) - len(self._asked)):
            self._greet(ray.remote(num_cpus=self._needs["CPU"], num_gpus=self._needs["GPU"])(_Worker).remote())

    def _greet(self, worker: Any) -> None:
        """It gets no job before it has answered: a cluster may never find room for it."""
        self._asked[worker.news.remote()] = worker, None

    def _next_answer(self) -> Any:
        import ray

        had_room = time.monotonic()
        while not (ready := ray.wait(list(self._asked), timeout=2 * _NEWS_EVERY)[0]):
            if self.has_room():
                had_room = time.monotonic()
            elif time.monotonic() > had_room + _PATIENCE:
                raise RunError("No node that can run a unit is left. Add one, and run this again.")
        return ready[0]


def _died(error: Exception) -> RunError:
    lines = str(error).strip().splitlines()
    cause = next((line.strip() for line in reversed(lines) if "Error:" in line), "no cause given")
    return RunError(
        f"A worker died {1 + _RETRIES} times on one unit ({cause}). If memory ran out, lower --workers or --subset; on "
        "a cluster, check that every node has this version of faa. What was finished is kept."
    )
