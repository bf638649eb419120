"""The scores of a study that is still running, one to a line."""

from contextlib import suppress
from pathlib import Path

from faa.storage import append, write_atomically


class Journal:
    def __init__(self, file: Path) -> None:
        """Read what an earlier attempt left, less a line that a kill has torn."""
        self.file = file
        self.scores = list[float]()
        if file.exists():
            *whole_lines, _ = file.read_bytes().split(b"\n")
            with suppress(ValueError):
                for line in whole_lines:
                    self.scores.append(float(line))
            write_atomically(file, "".join(f"{score!r}\n" for score in self.scores))

    def add(self, number: int, score: float) -> None:
        if number == len(self.scores):  # a study that lost its worker reports some trials again
            self.scores.append(score)
            append(self.file, f"{score!r}\n".encode())
