"""The candidates that TPE may propose."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from faa.augment.operation_names import PAPER_OPERATIONS, SEARCHED_OPERATIONS
from faa.augment.operations import OPERATIONS
from faa.augment.policy import Step, SubPolicy
from faa.data.images import Images
from faa.search.settings import AlgorithmSettings
from faa.search.tpe import Categorical, Dimension, Uniform

Candidate = tuple[SubPolicy, ...]

_STEPS = 2  # in a sub-policy
LOWEST_P = 0.5  # in the default space
_GREY = 2  # levels between a pixel's channels, on average. Compression and coloured captions leave less


class Space(Protocol):
    def dimensions(self) -> list[Dimension]: ...

    def candidate(self, point: Sequence[float]) -> Candidate: ...


@dataclass(frozen=True)
class SubPolicySpace:
    """The search space: sub-policies of two operations, each with a continuous probability p and level λ."""

    operations: Sequence[str]
    lowest_p: float
    step: Callable[[str, float, float], Step]  # from an operation, p and λ
    sub_policies: int  # in a candidate

    def dimensions(self) -> list[Dimension]:
        step: list[Dimension] = [Categorical(len(self.operations)), Uniform(self.lowest_p, 1), Uniform(0, 1)]
        return step * _STEPS * self.sub_policies

    def candidate(self, point: Sequence[float]) -> Candidate:
        rows = np.reshape(point, (-1, _STEPS, 3)).tolist()
        return tuple(tuple(self.step(self.operations[int(op)], p, level) for op, p, level in steps) for steps in rows)


def paper_space(settings: AlgorithmSettings) -> SubPolicySpace:
    operations = [op for op in PAPER_OPERATIONS if op not in settings.exclude]
    return SubPolicySpace(operations, 0, Step.from_level, settings.sub_policies)


def default_space(images: Images, settings: AlgorithmSettings) -> SubPolicySpace:
    left_out = set(settings.exclude)
    if _is_grey(images):
        left_out |= {"Color", *(op for op, operation in OPERATIONS.items() if operation.needs_colour)}
    operations = [op for op in SEARCHED_OPERATIONS if op not in left_out]
    return SubPolicySpace(operations, LOWEST_P, _step, settings.sub_policies)


def _step(op: str, p: float, level: float) -> Step:
    return Step(op=op, p=p, magnitude=level if OPERATIONS[op].limit else 0)


def _is_grey(images: Images) -> bool:
    colourfulness = np.ptp(np.asarray(images.sample(64).pixels), axis=1).mean((1, 2))
    return bool(np.quantile(colourfulness, 0.75) < _GREY)
