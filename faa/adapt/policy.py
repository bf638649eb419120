"""The policy for a target: a third caller of `fast_autoaugment`."""

from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np

from faa.adapt.differences import differences
from faa.adapt.matching import COLOUR, FORM, Aspect, MatchingSpace, density_matching
from faa.augment.crop_names import Crop
from faa.augment.policy import Policy, SubPolicy
from faa.augment.wide import WIDE, widened
from faa.data.images import Images
from faa.search.algorithm import fast_autoaugment
from faa.search.evidence import Evidence
from faa.search.map import Search
from faa.search.objectives import Objective
from faa.search.policies import default_policy

_SCALE_SPREAD = 0.25  # size often tells classes apart


def matched_policy(search: Search, evidence: Evidence, crop: Crop, target: Images) -> Policy:
    """Return the default policy, with steps before it that make most training images look like the target's.

    A few dozen images show a domain only roughly, so `wide`'s random steps follow. The strength is always full, since
    the target's look has to be learned however hard that is.
    """
    settings = search.context.settings
    default = default_policy(search.with_share_of_time(1 / 2), evidence, crop)
    one_round = replace(search, context=replace(search.context, settings=settings.model_copy(update={"rounds": 1})))
    forms = _matches(one_round.with_share_of_time(1 / 2), FORM, target, before=((),))
    differing = differences(search.context.images, target)
    colour = COLOUR._replace(operations=tuple(op for op in COLOUR.operations if op in differing))
    colours = _matches(search, colour, target, before=forms)

    searched = default.sub_policies or ((),) * len(forms)
    matched = [form + tones + steps for form, tones, steps in zip(cycle(forms), cycle(colours), searched)]
    spread = {op: most for op, most in (WIDE | {"Scale": _SCALE_SPREAD}).items() if op not in settings.exclude}
    sub_policies = widened(matched, spread, np.random.default_rng(settings.seed)) + searched[::2]
    return Policy(fill=default.fill, crop=crop, always=default.always, sub_policies=sub_policies)


def _matches(search: Search, aspect: Aspect, target: Images, before: tuple[SubPolicy, ...]) -> tuple[SubPolicy, ...]:
    operations = tuple(op for op in aspect.operations if op not in search.context.settings.exclude)
    if not operations:
        return ((),)
    objective = Objective(aspect.name, partial(density_matching, aspect, target, before))
    found = fast_autoaugment(search, MatchingSpace(operations), objective)
    return tuple(tuple(step for step in steps if step.magnitude) for steps in found)
