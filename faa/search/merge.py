"""Step 4 of the search: the best candidates of every chain, as one policy."""

from collections import Counter
from collections.abc import Iterable, Sequence

from faa.augment.policy import Policy
from faa.search.chain import Trial
from faa.search.space import Space


def best(trials: Sequence[Trial], count: int) -> list[Trial]:
    return sorted(trials, key=lambda trial: trial.score)[:count]


def best_varied(trials: Sequence[Trial], count: int) -> list[Trial]:
    """Take the best trial among those whose operations have been taken least, again and again.

    TPE closes in on one pair of operations, so a chain's plain top ten is ten copies of it. Training needs variety.
    """
    remaining = best(trials, len(trials))
    kept = list[Trial]()
    taken: Counter[str] = Counter()

    def operations(trial: Trial) -> Counter[str]:
        return Counter(step.op for steps in trial.candidate for step in steps)

    for _ in range(count):
        kept.append(min(remaining, key=lambda trial: max(taken[op] + uses for op, uses in operations(trial).items())))
        remaining.remove(kept[-1])
        taken += operations(kept[-1])
    return kept


def merge(kept: Iterable[Trial], space: Space) -> Policy:
    sub_policies = tuple(steps for trial in kept for steps in trial.candidate)
    return Policy(fill=space.fill, always=space.always, sub_policies=sub_policies)
