"""A unit of work: a fold's training, a TPE study, or one training of a comparison."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import torch

from faa.data.images import Images
from faa.devices import enough_memory
from faa.progress import Advance


class Report(Protocol):
    def __call__(self, amount: float, note: Any = None, **metrics: float) -> None:
        """Tell of progress. A `note` is a part of the result that is worth keeping, and `metrics` go to Tune."""


Unit = Callable[[Any, Any, Report], Any]  # from what all units share and its own job, to its result
Receiver = Callable[[Any, Any], None]  # takes a job's key, and its result or one of its notes


def drop(key: Any, note: Any) -> None:
    """The `Receiver` for notes that nobody wants."""


class Pool(Protocol):
    @property
    def workers(self) -> int: ...

    @property
    def device(self) -> torch.device: ...

    def shareable(self, images: Images) -> Images:
        """In a form that every worker can read."""

    def run(
        self,
        unit: Unit,
        shared: Any,
        jobs: Mapping[Any, Any],
        finished: Receiver,
        advance: Advance,
        noted: Receiver = drop,
    ) -> None:
        """Run `unit` on every job. Each result arrives once, in this process, so workers need no disk."""


def run_unit(unit: Unit, shared: Any, job: Any, report: Report, threads: int) -> Any:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with enough_memory():
            return unit(shared, job, report)
    finally:
        torch.set_num_threads(before)
