"""Embedded colour profiles. A phone's wide-gamut photo stores other numbers than its sRGB twin."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from faa.images import to_8_bit


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Return an L or RGB image."""
    if image.mode != "CMYK":
        image = to_8_bit(image)
    if profile and (transform := _transform(profile, image.mode)):
        return transform.apply(image).convert("L" if image.mode == "L" else "RGB")
    return to_8_bit(image)


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the transform to sRGB, or None if it changes nothing or the profile is damaged or of another mode."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        srgb = ImageCms.createProfile("sRGB")
        # Threads share the transform, so it can't keep its last pixel.
        transform = ImageCms.buildTransform(source, srgb, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    except OSError, ImageCms.PyCMSError:
        return None
    chart = Image.frombytes(mode, (32, 32), np.random.default_rng(0).bytes(32 * 32 * len(mode)))
    change = np.asarray(transform.apply(chart), int) - np.asarray(chart.convert("RGB"))
    return transform if np.abs(change).max() > 1 else None
