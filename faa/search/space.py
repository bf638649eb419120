"""The candidates that TPE may propose."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

from hyperopt import hp

from faa.augment.draw import Fill
from faa.augment.operations import PAPER_OPERATIONS
from faa.augment.policy import SYMMETRIES, Step, SubPolicy

Candidate = tuple[SubPolicy, ...]
STEPS = 2  # in a sub-policy


@dataclass(frozen=True)
class Space:
    operations: tuple[str, ...]
    always: SubPolicy  # not searched: it goes into the policy as it is
    fill: Fill

    @classmethod
    def of_paper(cls, exclude: Collection[str]) -> Self:
        """The paper takes a left-right flip for granted."""
        operations = tuple(op for op in PAPER_OPERATIONS if op not in exclude)
        return cls(operations, always=() if "FlipX" in exclude else (SYMMETRIES["FlipX"],), fill="grey")

    def dimensions(self, sub_policies: int) -> list[list[dict[str, Any]]]:
        return [[self._step_dimensions(f"{row}_{slot}") for slot in range(STEPS)] for row in range(sub_policies)]

    def _step_dimensions(self, name: str) -> dict[str, Any]:
        return {
            "op": hp.choice(f"op_{name}", self.operations),
            "p": hp.uniform(f"p_{name}", 0, 1),
            "level": hp.uniform(f"level_{name}", 0, 1),
        }

    def candidate(self, point: list[list[Mapping[str, Any]]]) -> Candidate:
        return tuple(tuple(Step.from_level(**step) for step in steps) for steps in point)
