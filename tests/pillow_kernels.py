"""Every operation in Pillow alone, as the standard that our kernels are held to."""

import math

import numpy as np
from PIL import Image, ImageEnhance, ImageOps


def apply(op, image, amount, u, v, fill):
    width, height = image.size
    grey = 128 if image.mode == "L" else (128,) * 3

    def warp(a=1, b=0, c=0, d=0, e=1, f=0):
        pad = 2 * max(image.size) if fill == "reflect" else 0
        pixels = np.asarray(image)
        source = Image.fromarray(np.pad(pixels, [(pad, pad), (pad, pad), (0, 0)][: pixels.ndim], "symmetric"))
        c += (source.width - a * width - b * height) / 2
        f += (source.height - d * width - e * height) / 2
        return source.transform(image.size, Image.AFFINE, (a, b, c, d, e, f), Image.BILINEAR, fillcolor=grey)

    def rotate(degrees):
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        return warp(a=cos, b=-sin, d=sin, e=cos)

    def cutout():
        side, cut = round(amount * min(image.size)), image.copy()
        left, top = round(u * width - side / 2), round(v * height - side / 2)
        cut.paste(grey, (left, top, left + side, top + side))
        return cut

    if hasattr(ImageEnhance, op):
        return getattr(ImageEnhance, op)(image).enhance(1 + amount)
    return {
        "ShearX": lambda: warp(b=amount),
        "ShearY": lambda: warp(d=amount),
        "TranslateX": lambda: warp(c=-amount * width),
        "TranslateY": lambda: warp(f=-amount * height),
        "Rotate": lambda: rotate(amount),
        "Rotate90": lambda: rotate(90 * (1 + int(3 * u))),
        "Zoom": lambda: warp(a=1.5**-amount, e=1.5**-amount),
        "Solarize": lambda: ImageOps.solarize(image, math.ceil(256 - amount)),
        "Posterize": lambda: ImageOps.posterize(image, 8 - math.ceil(amount)),
        "Cutout": cutout,
        "AutoContrast": lambda: ImageOps.autocontrast(image),
        "Invert": lambda: ImageOps.invert(image),
        "Equalize": lambda: ImageOps.equalize(image),
        "SamplePairing": lambda: image,
        "FlipX": lambda: ImageOps.mirror(image),
        "FlipY": lambda: ImageOps.flip(image),
    }[op]()
