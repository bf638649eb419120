"""Our searcher, stopper and callbacks, which run in Tune's thread."""

import shutil
from collections import Counter, deque
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from faa.errors import RunError
from faa.parallel.trainable import UPDATE, Update

_RETRIES = 2  # of a unit whose process or node has died


class Exchange:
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
        return Exchange, ()


class UnitSearcher(Searcher):
    def __init__(self, exchange: Exchange, workers: int) -> None:
        super().__init__(metric="progress", mode="max")
        self._exchange = exchange
        self._workers = workers
        self._live = set[str]()

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        if self._exchange.closed or self._exchange.failed:
            return Searcher.FINISHED
        if len(self._live) >= self._workers:
            return None
        try:
            config = self._exchange.waiting.popleft()
        except IndexError:
            return None
        self._live.add(trial_id)
        return config

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self._live.discard(trial_id)

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class StopWhenNeeded(tune.Stopper):
    """Keeps a finished trial alive until another needs its worker, since Tune would let an idle one go."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        exchange = self._exchange
        finished = result[UPDATE].finished or result["config"]["number"] in exchange.delivered
        return finished and (bool(exchange.waiting) or exchange.pending or exchange.closed)

    def stop_all(self) -> bool:
        return self._exchange.failed or (self._exchange.closed and self._exchange.pending)


class DeliverResults(tune.Callback):
    """Takes our part out of each result, before the user's callbacks see it."""

    def __init__(self, exchange: Exchange, workers: int) -> None:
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
        """Count deaths apart from false starts: after a node is lost, a unit may get each of its dead workers."""
        number = trial.config["number"]
        (self._deaths if number in self._begun else self._false_starts)[number] += 1
        self._begun.discard(number)
        hopeless = self._deaths[number] > _RETRIES or self._false_starts[number] > _RETRIES + self._workers
        if hopeless and number not in self._exchange.delivered:
            self._exchange.failed = True
            self._exchange.events.put((None, _died(trial.get_error())))


class KeepLogs(tune.Callback):
    """Copies the loggers' files, except pickles, from Ray's temporary folder into the run folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        for file in Path(trial.local_path).glob("*"):
            if file.is_file() and file.suffix != ".pkl":
                (self._folder / str(trial)).mkdir(parents=True, exist_ok=True)
                shutil.copy(file, self._folder / str(trial))


def _died(error: Exception | None) -> RunError:
    lines = str(error).strip().splitlines()
    cause = next((line.strip() for line in reversed(lines) if "Error:" in line), "no cause given")
    return RunError(
        f"A worker died {1 + _RETRIES} times on one unit ({cause}). If memory ran out, lower --workers or --subset; on "
        "a cluster, check that every node has this version of faa. What was finished is kept."
    )
