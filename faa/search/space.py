"""The candidates that TPE may propose."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from faa.augment.kernels.draw import Fill
from faa.augment.operations import PAPER_OPERATIONS
from faa.augment.policy import Step, SubPolicy
from faa.search.probes import FILL
from faa.search.screen import Screen
from faa.search.tpe import Categorical, Dimension, Uniform

Candidate = tuple[SubPolicy, ...]
STEPS = 2  # in a sub-policy


class Space(Protocol):
    def dimensions(self) -> list[Dimension]:
        """None at all if nothing is left to try."""

    def candidate(self, point: Sequence[float]) -> Candidate: ...


@dataclass(frozen=True)
class SubPolicySpace:
    """Any two operations in a row."""

    ceilings: Mapping[str, float | None]  # each operation's largest magnitude; None where λ is the paper's level
    p_range: tuple[float, float]
    fill: Fill
    sub_policies: int  # in a candidate

    @classmethod
    def of_paper(cls, exclude: Collection[str], sub_policies: int) -> Self:
        return cls(dict.fromkeys(op for op in PAPER_OPERATIONS if op not in exclude), (0, 1), "grey", sub_policies)

    @classmethod
    def of_screen(cls, screen: Screen, sub_policies: int) -> Self:
        return cls(screen.ceilings, (0.3, 0.9), FILL, sub_policies)

    def dimensions(self) -> list[Dimension]:
        """An operation, a probability and a level for each step."""
        step: list[Dimension] = [Categorical(len(self.ceilings)), Uniform(*self.p_range), Uniform(0, 1)]
        return step * STEPS * self.sub_policies if self.ceilings else []

    def step(self, op: str, p: float, level: float) -> Step:
        ceiling = self.ceilings[op]
        return Step.from_level(op, p, level) if ceiling is None else Step(op=op, p=p, magnitude=level * ceiling)

    def candidate(self, point: Sequence[float]) -> Candidate:
        names = list(self.ceilings)
        rows = np.reshape(point, (-1, STEPS, 3)).tolist()
        return tuple(tuple(self.step(names[int(op)], p, level) for op, p, level in steps) for steps in rows)
