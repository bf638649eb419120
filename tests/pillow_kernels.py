"""Every operation in Pillow alone, as the standard that our kernels are held to."""

import math

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from scipy.spatial.transform import Rotation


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

    def mix(matrix):
        return image.convert("RGB", tuple(np.pad(matrix, [(0, 0), (0, 1)]).ravel()))

    def of_levels(levels):
        return Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))

    def stain():
        stains = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
        z, turn = 2 * u - 1, 2 * math.pi * v
        direction = np.array([z, math.cos(turn), math.sin(turn)]) * [1, *[math.sqrt(1 - z * z)] * 2]
        amounts = -np.log((np.asarray(image) + 1.0) / 256) @ np.linalg.inv(stains)
        return of_levels(256 * np.exp(-(amounts * 2 ** (amount * direction)) @ stains) - 1)

    def noise():
        grain = np.random.RandomState(0).standard_normal((251, 251))
        grain = np.roll(grain, (-int(251 * v), -int(251 * u)), (0, 1))[:height, :width]
        return of_levels((np.asarray(image).T + 255 * amount * grain.T).T)

    if image.mode == "L" and op in ("Hue", "Warmth", "Tint", "Stain"):
        return image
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
        "Scale": lambda: warp(a=1.5**-amount, e=1.5**-amount),
        "Hue": lambda: mix(Rotation.from_rotvec([amount / 3**0.5] * 3, degrees=True).as_matrix()),
        "Warmth": lambda: mix(np.diag([2 ** (amount / 2), 1, 2 ** (-amount / 2)])),
        "Tint": lambda: mix(np.diag([2 ** (amount / 3), 2 ** (-2 * amount / 3), 2 ** (amount / 3)])),
        "Stain": stain,
        "Gamma": lambda: image.point(lambda level: round(255 * (level / 255) ** 2**-amount)),
        "Blur": lambda: image.filter(ImageFilter.GaussianBlur(amount * min(image.size))),
        "Noise": noise,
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
