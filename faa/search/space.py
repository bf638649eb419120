"""The candidates that TPE may propose."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from faa.augment.kernels.draw import Fill
from faa.augment.operations import PAPER_OPERATIONS
from faa.augment.policy import SYMMETRIES, Step, SubPolicy
from faa.search.screen import Screen
from faa.search.tpe import Categorical, Dimension, Uniform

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

    def dimensions(self, sub_policies: int) -> list[Dimension]:
        """An operation, a probability and a level for each step."""
        step: list[Dimension] = [Categorical(len(self.ceilings)), Uniform(*self.p_range), Uniform(0, 1)]
        return step * STEPS * sub_policies

    def step(self, op: str, p: float, level: float) -> Step:
        ceiling = self.ceilings[op]
        return Step.from_level(op, p, level) if ceiling is None else Step(op=op, p=p, magnitude=level * ceiling)

    def candidate(self, point: Sequence[float]) -> Candidate:
        names = list(self.ceilings)
        rows = np.reshape(point, (-1, STEPS, 3)).tolist()
        return tuple(tuple(self.step(names[int(op)], p, level) for op, p, level in steps) for steps in rows)
