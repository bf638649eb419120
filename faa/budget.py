"""`--time-budget`."""

import re
import time
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field

from faa.settings import Settings

FILE = "budget.json"  # in the run folder: the sizes that were chosen
_UNITS = {"h": 3600, "m": 60, "s": 1}
_YEAR = 365 * 24 * 3600


def _to_seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not re.fullmatch(r"(\d+(\.\d+)?[hms])+", text := value.lower().replace(" ", "")):
        raise ValueError("write a time with its unit, such as 90s, 10m or 1h30m")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(r"([\d.]+)([hms])", text))


class BudgetSettings(Settings):
    panel = "Run"

    time_budget: Annotated[Annotated[float, Field(gt=0, le=_YEAR)] | str | None, BeforeValidator(_to_seconds)] = None
    """Size the work to take this long, such as 90s, 10m or 1h30m."""


@dataclass(frozen=True)
class Budget:
    seconds: float
    began: float  # by `time.time`, which the nodes of a cluster share

    @classmethod
    def from_settings(cls, settings: BudgetSettings, began: float) -> Self | None:
        return cls(float(settings.time_budget), began) if settings.time_budget else None

    def left(self) -> float:
        return self.began + self.seconds - time.time()
