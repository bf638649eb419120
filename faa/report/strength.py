"""The strength and the crop of a training, in words."""

import pandas as pd

from faa.augment.crop_names import TrainingCrop
from faa.augment.policy import Policy

CROP_WORDS: dict[TrainingCrop, str] = {
    "none": "none",
    "shift": "a shift of up to an eighth of the side",
    "short-crop": "a shift of up to a sixteenth of the side",
    "resized-crop": "an enlarged window of half of the area or more",
    "shrink": "shrinking by up to a third",
    "shift-scale-rotate": "the YOTO reference's shift, scale and rotation",
    "shift-cutout": "a shift of up to an eighth of the side, and a Cutout of half of it",
}


def plan_in_words(policy: Policy | None, strength: float, crop: TrainingCrop) -> str:
    if policy and not policy.sub_policies:
        return f"Crop: {CROP_WORDS[crop]}. The policy has no sub-policies."
    if policy and policy.is_adaptive:
        return f"Crop: {CROP_WORDS[crop]}. Policy strength: follows the training accuracy."
    return outcome_in_words(pd.Series([strength]), crop)


def outcome_in_words(strengths: pd.Series, crop: TrainingCrop) -> str:
    """`strengths` has one for each epoch."""
    spread = f" on average, from {strengths.min():.0%} to {strengths.max():.0%}" if strengths.nunique() > 1 else ""
    return f"Crop: {CROP_WORDS[crop]}. Policy strength: {strengths.mean():.0%}{spread}."
