"""The β that was chosen for a YOTO model."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from faa.storage import RETRAIN, read_stored, write_json

FILE = "choice.json"


@dataclass(frozen=True)
class BetaChoice:
    beta: float
    metric: str
    images: int  # of validation; with none, β is an end of the range
    sweep: list[dict[str, Any]]  # the metric at each β

    @classmethod
    def read(cls, folder: Path) -> Self:
        return read_stored(folder / FILE, cls, RETRAIN)

    def write(self, folder: Path) -> None:
        write_json(folder / FILE, asdict(self))

    def describe(self) -> str:
        metric = self.metric.replace("_", " ")
        if not self.images:
            return f"β = {self.beta:.12g}, the default for {metric}, since no validation images could choose another."
        value = next(row[self.metric] for row in self.sweep if row["beta"] == self.beta)
        figure = f"{metric} {value:.1%} on {self.images:,} validation images"
        return f"Chose β = {self.beta:.12g}: {figure}, before any threshold."
