"""How often and how strongly each operation is applied."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from faa.augment.operations import OPERATIONS


class Use(NamedTuple):
    op: str
    rate: float  # applications per image
    mean: float | None  # magnitude; None for an operation that has none
    largest: float | None


def uses_of(steps: Iterable[tuple[str, float, float]]) -> list[Use]:
    """Sum up (operation, frequency, magnitude) triples by operation, the most frequent first."""
    by_op = defaultdict(list)
    for op, rate, magnitude in steps:
        if rate:
            by_op[op].append((rate, magnitude))
    uses = []
    for op, pairs in by_op.items():
        total = sum(rate for rate, _ in pairs)
        mean = sum(rate * magnitude for rate, magnitude in pairs) / total
        largest = max(magnitude for _, magnitude in pairs)
        uses.append(Use(op, total, mean, largest) if OPERATIONS[op].limit else Use(op, total, None, None))
    return sorted(uses, key=lambda use: -use.rate)
