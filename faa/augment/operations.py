"""Every operation, declared once: its range, its kernels, and how the paper's level maps onto its magnitude."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from torch import Tensor

from faa.augment.kernels import batched, blur, camera, compiled
from faa.augment.kernels.parameters import Affine, Batch, OpParameters, SampledOps, quarter_turns

Sign = Literal[1, -1]
FromLevel = Callable[[float], tuple[float, Sign | None]]


@dataclass(frozen=True)
class Operation:
    name: str
    on_tensors: Callable[[Tensor, OpParameters], Tensor]
    on_arrays: Callable[[Batch, SampledOps, Batch], None]
    limit: float = 0  # the amount at magnitude 1; 0 for an operation that has no magnitude
    signed: bool = False
    from_level: FromLevel | None = None  # the paper's level as a magnitude and sign; None if the paper lacks it
    needs_colour: bool = False  # images of one channel skip it
    needs_8_bits: bool = False  # in `on_arrays`
    version: int = 1  # of the policy file, from which on it is known
    geometry: Callable[[SampledOps, int, int], tuple[Any, ...]] | None = None  # as an `Affine` gives it, if pixels move


def _rising(level: float) -> tuple[float, None]:
    return level, None


def _falling(level: float) -> tuple[float, None]:
    return 1 - level, None


def _either_way(level: float) -> tuple[float, None]:
    return abs(2 * level - 1), None


def _one_way(level: float) -> tuple[float, Sign]:
    return abs(2 * level - 1), 1 if level >= 0.5 else -1


def _unused(level: float) -> tuple[float, None]:
    return 0.0, None


def _rotation(degrees: Any, width: int, height: int) -> tuple[Any, Any, Any, Any, Any, Any]:
    angle = degrees * np.pi / 180
    cos = np.cos(angle)
    sin = np.sin(angle)
    return cos, -sin, 0, sin, cos, 0


def _warp(name: str, limit: float, affine: Affine, from_level: FromLevel | None = _either_way) -> Operation:
    def geometry(sampled: SampledOps, width: int, height: int) -> tuple[Any, ...]:
        return affine(sampled["amount"], width, height)

    on_tensors = partial(batched.warp, affine)
    return Operation(name, on_tensors, partial(compiled.warp, affine), limit, True, from_level, geometry=geometry)


def _colour_mix(name: str, limit: float, mix: camera.Mix) -> Operation:
    on_tensors = partial(batched.mix_colours, mix)
    on_arrays = partial(compiled.mix_colours, mix)
    return Operation(name, on_tensors, on_arrays, limit, signed=True, needs_colour=True, version=2)


def _zoom(power: Any, width: int, height: int) -> tuple[Any, Any, Any, Any, Any, Any]:
    return 1.5**-power, 0, 0, 0, 1.5**-power, 0


OPERATIONS = {
    operation.name: operation
    for operation in (
        _warp("ShearX", 0.3, lambda shear, w, h: (1, shear, 0, 0, 1, 0)),
        _warp("ShearY", 0.3, lambda shear, w, h: (1, 0, 0, shear, 1, 0)),
        _warp("TranslateX", 0.45, lambda share, w, h: (1, 0, -share * w, 0, 1, 0)),
        _warp("TranslateY", 0.45, lambda share, w, h: (1, 0, 0, 0, 1, -share * h)),
        _warp("Rotate", 30, _rotation),
        _warp("Zoom", 1, _zoom, from_level=None),
        Operation("Contrast", batched.contrast, compiled.contrast, 0.9, True, _one_way),
        Operation("Color", batched.color, compiled.color, 0.9, True, _one_way),
        Operation("Brightness", batched.brightness, compiled.brightness, 0.9, True, _one_way),
        Operation("Sharpness", batched.sharpness, compiled.sharpness, 0.9, True, _one_way),
        Operation("Solarize", batched.solarize, compiled.solarize, 256, from_level=_falling),  # levels inverted
        Operation("Posterize", batched.posterize, compiled.posterize, 4, from_level=_falling),  # bits dropped
        # The paper's Cutout reaches 0.2 of the side.
        Operation("Cutout", batched.cutout, compiled.cutout, 0.5, from_level=lambda level: (level * 0.2 / 0.5, None)),
        Operation("AutoContrast", batched.autocontrast, compiled.autocontrast, from_level=_unused),
        Operation("Invert", batched.invert, compiled.invert, from_level=_unused),
        Operation("Equalize", batched.equalize, compiled.equalize, from_level=_unused),
        Operation("SamplePairing", batched.sample_pairing, compiled.sample_pairing, 0.4, from_level=_rising),
        Operation("FlipX", batched.flip_x, compiled.flip_x, geometry=lambda sampled, w, h: (-1, 0, 0, 0, 1, 0)),
        Operation("FlipY", batched.flip_y, compiled.flip_y, geometry=lambda sampled, w, h: (1, 0, 0, 0, -1, 0)),
        Operation(
            "Rotate90",
            partial(batched.rotate90, _rotation),
            partial(compiled.rotate90, _rotation),
            geometry=lambda sampled, w, h: _rotation(90 * quarter_turns(sampled["u"]), w, h),
        ),
        replace(_warp("Scale", math.log(3, 1.5), _zoom, from_level=None), version=2),
        _colour_mix("Hue", 90, camera.hue),
        _colour_mix("Warmth", 1.5, camera.warmth),
        _colour_mix("Tint", 1, camera.tint),
        Operation("Stain", batched.stain, compiled.stain, 1, needs_colour=True, needs_8_bits=True, version=2),
        Operation("Gamma", batched.gamma, compiled.gamma, 1.5, signed=True, needs_8_bits=True, version=2),
        # The deviation, as a share of the side
        Operation("Blur", batched.blur, blur.blur, 0.04, needs_8_bits=True, version=2),
        Operation("Noise", batched.noise, compiled.noise, 0.1, version=2),
    )
}
