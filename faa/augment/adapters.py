"""A policy for libraries that faa doesn't depend on."""

from typing import Any

from faa.augment.settings import PolicyLike


def to_albumentations(policy: PolicyLike, *, strength: float = 1, mask_fill: int = 0, p: float = 1) -> Any:
    """Return a transform for `A.Compose`, which moves its masks, boxes and key points, and follows its seed.

    The arguments are `PolicyTransform`'s, and `p` is the probability that the policy is applied at all.
    """
    from faa.augment.for_albumentations import AlbumentationsPolicy

    return AlbumentationsPolicy(policy, strength, mask_fill, p)
