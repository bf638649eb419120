"""The names of the training crops, for modules that must not import torch."""

from typing import Literal

# In a policy or a recipe, "crop" asks for the default. `choose_crop` turns that into a `TrainingCrop`.
Crop = Literal["none", "crop", "short-crop", "shrink", "shift-scale-rotate", "shift-cutout"]
TrainingCrop = Literal["none", "shift", "resized-crop", "short-crop", "shrink", "shift-scale-rotate", "shift-cutout"]

_LARGEST_THUMBNAIL = 64  # pixels. Resampling would blur smaller images


def choose_crop(of_policy: Crop, of_recipe: Crop, image_size: int) -> TrainingCrop:
    """Return the policy's crop if it names one, else the recipe's, else the default for the image size."""
    for crop in (of_policy, of_recipe):
        if crop != "crop":
            return crop
    return "shift" if image_size <= _LARGEST_THUMBNAIL else "resized-crop"
