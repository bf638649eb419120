"""Step 4 of the search: the best candidates of every chain, as one policy."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from faa.augment.policy import SYMMETRIES, Limits, Policy, SubPolicy
from faa.augment.wide import WIDE, widened
from faa.search.chain import Trial
from faa.search.probes import FILL
from faa.search.screen import Screen
from faa.search.settings import FULL_STRENGTH_EPOCHS, AlgorithmSettings

_SCALE_SPREAD = 0.25  # size often tells classes apart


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


def merge_as_published(kept: Iterable[Trial], settings: AlgorithmSettings) -> Policy:
    """The paper takes a left-right flip for granted."""
    always = [step for op, step in SYMMETRIES.items() if op in ("FlipX", *settings.always)]
    return Policy(always=tuple(always), sub_policies=_sub_policies(kept)).without(settings.exclude)


def merge(kept: Iterable[Trial], screen: Screen) -> Policy:
    return _screened(screen, _sub_policies(kept), screen.limits, FULL_STRENGTH_EPOCHS)


def merge_matches(kept: Iterable[Trial], screen: Screen, seed: int) -> Policy:
    """A few dozen images show a site only roughly, so each match is widened, as far as every class bears.

    A class's limits would hold it back from the target, so only those on flips and turns stay.
    """
    ceilings = {
        op: min([ceiling, WIDE[op], *(limits.get(op, 1) for limits in screen.limits.values())])
        for op, ceiling in screen.ceilings.items()
    }
    if "Scale" in ceilings:
        ceilings["Scale"] = min(ceilings["Scale"], _SCALE_SPREAD)
    matches = [tuple(step for step in steps if step.magnitude) for steps in _sub_policies(kept)]
    sub_policies = widened(matches, {op: most for op, most in ceilings.items() if most}, np.random.default_rng(seed))
    flips = {name: {op: 0.0 for op in limits if op in SYMMETRIES} for name, limits in screen.limits.items()}
    return _screened(screen, sub_policies, flips if any(flips.values()) else {}, None)


def _sub_policies(kept: Iterable[Trial]) -> tuple[SubPolicy, ...]:
    return tuple(steps for trial in kept for steps in trial.candidate)


def _screened(
    screen: Screen, sub_policies: tuple[SubPolicy, ...], limits: dict[str, Limits], full_strength_epochs: int | None
) -> Policy:
    return Policy(
        fill=FILL,
        crop=screen.crop,
        full_strength_epochs=full_strength_epochs,
        always=tuple(SYMMETRIES[op] for op in screen.always),
        classes=limits,
        sub_policies=sub_policies,
    )
