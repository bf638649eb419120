"""The candidates that TPE may propose."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

from hyperopt import hp

from faa.augment.draw import Fill
from faa.augment.operations import PAPER_OPERATIONS
from faa.augment.policy import SYMMETRIES, Step, SubPolicy
from faa.search.screen import Screen

Candidate = tuple[SubPolicy, ...]
FILL: Fill = "reflect"
STEPS = 2  # in a sub-policy


@dataclass(frozen=True)
class Space:
    ceilings: Mapping[str, float | None]  # each operation's largest magnitude; None where λ is the paper's level
    p_range: tuple[float, float]
    always: SubPolicy  # not searched: it goes into the policy as it is
    fill: Fill

    @classmethod
    def of_paper(cls, exclude: Collection[str]) -> Self:
        """The paper takes a left-right flip for granted."""
        ceilings = dict.fromkeys(op for op in PAPER_OPERATIONS if op not in exclude)
        return cls(ceilings, (0, 1), always=() if "FlipX" in exclude else (SYMMETRIES["FlipX"],), fill="grey")

    @classmethod
    def of_screen(cls, screen: Screen) -> Self:
        return cls(screen.ceilings, (0.2, 0.7), always=tuple(SYMMETRIES[op] for op in screen.always), fill=FILL)

    def dimensions(self, sub_policies: int) -> list[list[dict[str, Any]]]:
        return [[self._step_dimensions(f"{row}_{slot}") for slot in range(STEPS)] for row in range(sub_policies)]

    def _step_dimensions(self, name: str) -> dict[str, Any]:
        return {
            "op": hp.choice(f"op_{name}", list(self.ceilings)),
            "p": hp.uniform(f"p_{name}", *self.p_range),
            "level": hp.uniform(f"level_{name}", 0, 1),
        }

    def step(self, op: str, p: float, level: float) -> Step:
        ceiling = self.ceilings[op]
        return Step.from_level(op, p, level) if ceiling is None else Step(op=op, p=p, magnitude=level * ceiling)

    def candidate(self, point: list[list[Mapping[str, Any]]]) -> Candidate:
        return tuple(tuple(self.step(**step) for step in steps) for steps in point)
