"""The paper's policy and the default one: two callers of `fast_autoaugment`."""

from faa.augment.crop_names import Crop
from faa.augment.policy import SYMMETRIES, Policy
from faa.search.algorithm import fast_autoaugment
from faa.search.evidence import Evidence
from faa.search.map import Search
from faa.search.objectives import OBJECTIVES
from faa.search.space import default_space, paper_space


def paper_policy(search: Search) -> Policy:
    """Search as the paper does, which takes a horizontal flip, a shift and Cutout for granted."""
    settings = search.context.settings
    always = [step for op, step in SYMMETRIES.items() if op in ("FlipX", *settings.always)]
    sub_policies = fast_autoaugment(search, paper_space(settings), OBJECTIVES[settings.objective])
    policy = Policy(fill=settings.method.fill, crop="shift-cutout", always=tuple(always), sub_policies=sub_policies)
    return policy.without(settings.exclude)


def default_policy(search: Search, evidence: Evidence, crop: Crop) -> Policy:
    """Search with the measured symmetries and crop. Fold models at chance level give no sub-policies."""
    settings = search.context.settings
    space = default_space(search.context.images, settings)
    can_search = evidence.beats_chance and space.operations
    return Policy(
        fill=search.context.fill,
        crop=crop,
        strength="adaptive",
        always=tuple(SYMMETRIES[op] for op in evidence.always(settings)),
        sub_policies=fast_autoaugment(search, space, OBJECTIVES[settings.objective]) if can_search else (),
    )
