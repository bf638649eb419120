"""Faults of real cameras that no operation imitates. Each takes and returns uint8 pixels (3, H, W)."""

import io
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from faa.data.images import Images, to_pillow

Degradation = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def jpeg(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    file = io.BytesIO()
    to_pillow(pixels).save(file, "JPEG", quality=15)
    return np.asarray(Image.open(file)).transpose(2, 0, 1)


def motion_blur(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Along a line of about an eighth of the side, in any direction."""
    reach = pixels.shape[-1] // 16
    angle = rng.uniform(0, np.pi)
    end = np.round(reach * np.array([np.cos(angle), np.sin(angle)]))
    line = Image.new("F", (2 * reach + 1,) * 2)
    ImageDraw.Draw(line).line([*(reach - end), *(reach + end)], 1)
    kernel = np.asarray(line)
    return ndimage.convolve(pixels.astype(np.float32), kernel[None] / kernel.sum()).round().astype(np.uint8)


def uneven_light(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """From 0.5 times as bright at one edge to 1.3 times at the opposite one."""
    angle = rng.uniform(0, 2 * np.pi)
    places = np.linspace(-1, 1, pixels.shape[-1])
    ramp = np.cos(angle) * places + np.sin(angle) * places[:, None]
    return (pixels * (0.9 + 0.4 * ramp)).clip(0, 255).round().astype(np.uint8)


DEGRADATIONS: dict[str, Degradation] = {"jpeg": jpeg, "motion_blur": motion_blur, "uneven_light": uneven_light}


def degraded(images: Images, degradation: Degradation) -> Images:
    rng = np.random.default_rng(0)
    return replace(images, pixels=np.stack([degradation(pixels, rng) for pixels in images.pixels]))
