"""Step 4 of the search: the best candidates of every chain, as one policy."""

from collections.abc import Iterable, Sequence

from faa.augment.policy import Policy
from faa.search.chain import Trial
from faa.search.space import Space


def best(trials: Sequence[Trial], count: int) -> list[Trial]:
    return sorted(trials, key=lambda trial: trial.score)[:count]


def merge(kept: Iterable[Trial], space: Space) -> Policy:
    sub_policies = tuple(steps for trial in kept for steps in trial.candidate)
    return Policy(fill=space.fill, always=space.always, sub_policies=sub_policies)
