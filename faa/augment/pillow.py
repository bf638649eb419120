"""Pillow kernels. Each takes one L or RGB image and leaves it untouched."""

import math

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from faa.augment.draw import GREY, Affine, Draw


def _grey(image: Image.Image) -> int | tuple[int, int, int]:
    return GREY if image.mode == "L" else (GREY, GREY, GREY)


def warp(affine: Affine, image: Image.Image, draw: Draw) -> Image.Image:
    width, height = image.size
    a, b, c, d, e, f = affine(draw.amount, width, height)
    source = image
    if draw.fill == "reflect":  # Pillow fills with a colour only, so mirror as far as the corners will reach
        pad_x = max(math.ceil(((abs(a) - 1) * width + abs(b) * height) / 2 + abs(c)), 0) + 1
        pad_y = max(math.ceil((abs(d) * width + (abs(e) - 1) * height) / 2 + abs(f)), 0) + 1
        pixels = np.asarray(image)
        source = Image.fromarray(np.pad(pixels, [(pad_y, pad_y), (pad_x, pad_x), (0, 0)][: pixels.ndim], "symmetric"))
    # Pillow measures from the top left corner.
    c += (source.width - a * width - b * height) / 2
    f += (source.height - d * width - e * height) / 2
    return source.transform(
        image.size, Image.Transform.AFFINE, (a, b, c, d, e, f), Image.Resampling.BILINEAR, fillcolor=_grey(image)
    )


def flip_x(image: Image.Image, draw: Draw) -> Image.Image:
    return ImageOps.mirror(image)


def flip_y(image: Image.Image, draw: Draw) -> Image.Image:
    return ImageOps.flip(image)


def rotate90(rotation: Affine, image: Image.Image, draw: Draw) -> Image.Image:
    degrees = 90 * (1 + int(3 * draw.u))
    if image.width != image.height:
        return warp(rotation, image, draw._replace(amount=degrees))
    return image.rotate(degrees)


def brightness(image: Image.Image, draw: Draw) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(1 + draw.amount)


def color(image: Image.Image, draw: Draw) -> Image.Image:
    return ImageEnhance.Color(image).enhance(1 + draw.amount)


def contrast(image: Image.Image, draw: Draw) -> Image.Image:
    return ImageEnhance.Contrast(image).enhance(1 + draw.amount)


def sharpness(image: Image.Image, draw: Draw) -> Image.Image:
    return ImageEnhance.Sharpness(image).enhance(1 + draw.amount)


def solarize(image: Image.Image, draw: Draw) -> Image.Image:
    return ImageOps.solarize(image, math.ceil(256 - draw.amount))


def posterize(image: Image.Image, draw: Draw) -> Image.Image:
    return ImageOps.posterize(image, 8 - math.ceil(draw.amount))


def invert(image: Image.Image, draw: Draw) -> Image.Image:
    return ImageOps.invert(image)


def autocontrast(image: Image.Image, draw: Draw) -> Image.Image:
    return ImageOps.autocontrast(image)


def equalize(image: Image.Image, draw: Draw) -> Image.Image:
    return ImageOps.equalize(image)


def cutout(image: Image.Image, draw: Draw) -> Image.Image:
    side = round(draw.amount * min(image.size))
    left, top = round(draw.u * image.width - side / 2), round(draw.v * image.height - side / 2)
    cut = image.copy()
    cut.paste(_grey(image), (left, top, left + side, top + side))
    return cut


def sample_pairing(image: Image.Image, draw: Draw) -> Image.Image:
    """A single image is its own partner."""
    return image
