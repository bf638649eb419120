"""The names of the training crops, for modules that must not import torch."""

from typing import Literal

Crop = Literal["none", "crop", "short-crop", "shrink", "shift-scale-rotate"]
