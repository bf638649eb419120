"""The finished trials of a chain that is still running, one to a line."""

from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from faa.search.chain import Trial
from faa.storage import append, write_atomically

_TRIAL = TypeAdapter(Trial)


class Journal:
    def __init__(self, file: Path) -> None:
        """Read what an earlier attempt left, less a line that a kill has torn."""
        self.file = file
        self.trials = list[Trial]()
        if file.exists():
            with suppress(ValidationError):
                for line in file.read_bytes().splitlines():
                    self.trials.append(_TRIAL.validate_json(line))
            write_atomically(file, b"".join(_TRIAL.dump_json(trial) + b"\n" for trial in self.trials))

    def add(self, number: int, trial: Trial) -> None:
        if number == len(self.trials):  # a chain that lost its worker tells of some trials again
            self.trials.append(trial)
            append(self.file, _TRIAL.dump_json(trial) + b"\n")
