"""How long work tells its caller what it is doing, without knowing of a terminal."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Advance = Callable[[float], None]

_log = logging.getLogger("faa")


def ignore(amount: float) -> None:
    """The `Advance` for work that nobody watches."""


class Progress:
    """Sends messages to the `faa` logger and shows no bars. The commands use a subclass that draws them."""

    began: float | None = None  # when the caller started, by `time.time`, if a time budget should count from then

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def say(self, message: str) -> None:
        _log.info(message)

    def warn(self, message: str) -> None:
        _log.warning(message)

    @contextmanager
    def stage(self, label: str, total: float, *, later: float = 0, advice: str = "") -> Iterator[Advance]:
        """Follow `total` units of work, after which `later` more will remain. `advice` says how to shorten it."""
        yield ignore


class Quiet(Progress):
    """Shows another's stages, but no messages: for work that is done again, and has said all that it has to say."""

    def __init__(self, shown: Progress) -> None:
        self._shown = shown

    def say(self, message: str) -> None:
        pass

    def warn(self, message: str) -> None:
        pass

    def stage(self, label: str, total: float, *, later: float = 0, advice: str = "") -> Any:
        return self._shown.stage(label, total, later=later, advice=advice)
