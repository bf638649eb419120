"""Progress on standard error: bars in a terminal, and occasional lines in a log."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from rich import progress as bars
from rich.console import Console

from faa.progress import Advance, Progress
from faa.report.text import duration, printable

_MEASURE_FOR = 10  # seconds of work before the first estimate
_LOG_EVERY = 60
_LONG = 1800  # work that needs longer than this comes with advice


class TerminalProgress(Progress):
    def __init__(self, began: float | None = None) -> None:
        self.began = began
        self.console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._advised = False

    def say(self, message: str, style: str | None = None) -> None:
        self.console.print(printable(message), style=style, soft_wrap=True)

    def warn(self, message: str) -> None:
        self.say(message, "yellow")

    @contextmanager
    def stage(self, label: str, total: float, *, later: float = 0, advice: str = "") -> Iterator[Advance]:
        display = bars.Progress(
            bars.TextColumn(label, markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeElapsedColumn(),
            bars.TextColumn("{task.description}"),
            console=self.console,
            transient=True,
            disable=not self.console.is_terminal,
            refresh_per_second=2,
        )
        task = display.add_task("", total=total)
        began = monotonic()
        done = 0.0
        next_line = float(_MEASURE_FOR)
        first: tuple[float, float] | None = None  # speed is measured from here, which leaves out starting up

        def advance(amount: float) -> None:
            nonlocal done, first, next_line
            now = monotonic()
            done = done + amount
            first = first or (now, done)
            elapsed = now - first[0]
            measured = done - first[1]
            if elapsed < 1 or not measured:
                return
            left, left_in_all = ((total - done + more) * elapsed / measured for more in (0, later))
            display.update(task, completed=done, description=f"{duration(left)} left")
            if elapsed >= next_line:
                next_line = elapsed + _LOG_EVERY
                if left_in_all > _LONG and not self._advised:
                    self._advised = True
                    self.warn(f"This will take about {duration(left_in_all)} on this hardware. {advice}")
                if not self.console.is_terminal:
                    self.say(f"{label}: {done / total:.0%}, about {duration(left)} left")

        with display:
            yield advance
        if (took := monotonic() - began) >= 2:
            self.say(f"{label}: done in {duration(took)}", "dim")
