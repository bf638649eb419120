"""The one conversion from any Pillow image to plain 8-bit pixels."""

import numpy as np
from PIL import Image

BACKGROUND = (255, 255, 255)


def has_high_depth(image: Image.Image) -> bool:
    return image.mode.startswith("I") or image.mode == "F"


def to_8_bit(image: Image.Image) -> Image.Image:
    """Return an L or RGB image. High bit depths are scaled down, and transparent pixels go onto white."""
    if has_high_depth(image):  # Pillow's own conversion clips these at 255
        white = 1 if image.mode == "F" else 65535
        levels = np.asarray(image, dtype=np.float32) / white
        if not (levels.min() >= 0 and levels.max() <= 1):
            raise ValueError(f"its {image.mode} pixels leave the range 0 to {white}; save it with 8 or 16 bits")
        return Image.fromarray((levels * 255).round().astype(np.uint8))
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, BACKGROUND), image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("L", "RGB") else image.convert("L" if image.mode == "1" else "RGB")
