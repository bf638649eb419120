"""Messages on a training's policy strength and crop."""

import pandas as pd

from faa.augment.crop_names import TrainingCrop
from faa.augment.policy import Policy

CROP_DESCRIPTIONS: dict[TrainingCrop, str] = {
    "none": "none",
    "shift": "a shift of up to an eighth of the side",
    "short-crop": "a shift of up to a sixteenth of the side",
    "resized-crop": "an enlarged window of half of the area or more",
    "shrink": "shrinking by up to a third",
    "shift-scale-rotate": "the YOTO reference's shift, scale and rotation",
    "shift-cutout": "a shift of up to an eighth of the side, and a Cutout of half of it",
}


def describe_plan(policy: Policy | None, strength: float, crop: TrainingCrop) -> str:
    if policy and not policy.sub_policies:
        return f"Crop: {CROP_DESCRIPTIONS[crop]}. The policy has no sub-policies."
    if policy and policy.is_adaptive:
        return f"Crop: {CROP_DESCRIPTIONS[crop]}. Policy strength: follows the training accuracy."
    return describe_strength(pd.Series([strength]), crop)


def describe_strength(strengths: pd.Series, crop: TrainingCrop) -> str:
    """Describe the crop, and the `strengths` of all epochs."""
    spread = f" on average, from {strengths.min():.0%} to {strengths.max():.0%}" if strengths.nunique() > 1 else ""
    return f"Crop: {CROP_DESCRIPTIONS[crop]}. Policy strength: {strengths.mean():.0%}{spread}."
