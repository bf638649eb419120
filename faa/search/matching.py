"""Density matching for a new site: which steps make training images look like the target's, to a fold model?

Form and colour are matched in turn. Together, a difference in colour drowns one in scale, and TPE, which models each
dimension on its own, gets lost.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from faa.augment.operations import OPERATIONS
from faa.augment.policy import Step, SubPolicy
from faa.search.frozen_model import FrozenModel
from faa.search.space import Candidate
from faa.search.tpe import Dimension, Uniform

IMAGES = 64  # of D_A, in a trial
_LAYERS = 2  # deeper ones would match the classes' shares too
_RINGS = 4
_DAMAGE_BUDGET = 0.6  # of an adapted model
_COST_OF_CHANGE = 0.05  # for a magnitude of 1, so that steps which do nothing for the match stay out


class Aspect(NamedTuple):
    operations: tuple[str, ...]
    sees_colour: bool


FORM = Aspect(("Scale", "Sharpness", "Blur", "Noise"), sees_colour=False)
COLOUR = Aspect(("Color", "Warmth", "Tint", "Contrast", "Brightness"), sees_colour=True)


@dataclass(frozen=True)
class MatchingSpace:
    """All of an aspect's operations in a row, after steps that are settled. Each has a probability and a level."""

    aspect: Aspect
    settled: SubPolicy = ()

    def without(self, excluded: Collection[str]) -> Self:
        kept = tuple(op for op in self.aspect.operations if op not in excluded)
        return type(self)(self.aspect._replace(operations=kept), self.settled)

    def dimensions(self) -> list[Dimension]:
        return [Uniform(0.8, 1), Uniform(-1, 1)] * len(self.aspect.operations)

    def candidate(self, point: Sequence[float]) -> Candidate:
        return (self.settled + tuple(map(_step, self.aspect.operations, point[::2], point[1::2])),)


def _step(op: str, p: float, level: float) -> Step:
    """Most operations are hardly needed, so small magnitudes get more of the range."""
    if not OPERATIONS[op].signed:
        return Step(op=op, p=p, magnitude=max(level, 0) ** 1.5)
    return Step(op=op, p=p, magnitude=abs(level) ** 1.5, sign=1 if level >= 0 else -1)


class Matching:
    """Scores augmented copies of a frozen model's images by how unlike the target's they are. Lower is better."""

    def __init__(self, frozen: FrozenModel, target: Tensor, aspect: Aspect) -> None:
        self._frozen = frozen
        self._aspect = aspect
        # Each channel's mean and deviation, as BatchNorm would have them
        self._moments = [torch.std_mean(maps, (0, 2, 3), keepdim=True) for maps in self._feature_maps(frozen.pixels)]
        self._target = self._features(target)
        self._unit = F.pdist(torch.cat([self._features(frozen.pixels), self._target])).mean().clamp(min=1e-6)

    def score(self, steps: SubPolicy, augmented: Tensor) -> float:
        distance = energy_distance(self._features(augmented), self._target) / self._unit
        damage = self._frozen.damage(self._frozen.view_of(augmented)[None])
        change = sum(step.p * step.magnitude for step in steps)
        return float(distance + (damage - _DAMAGE_BUDGET).clamp(min=0) + _COST_OF_CHANGE * change)

    def _features(self, pixels: Tensor) -> Tensor:
        """How much of each feature there is at each distance from the centre, (n, features)."""
        layers = []
        for maps, (deviation, mean) in zip(self._feature_maps(pixels), self._moments, strict=True):
            standard = (maps - mean) / deviation.clamp(min=0.02)
            responses = torch.cat([standard, -standard], 1).relu()
            rings = (responses.flatten(2) @ _rings(*maps.shape[2:]).to(maps)).flatten(1)
            layers.append(rings / rings.shape[1] ** 0.5)
        return torch.cat(layers, 1)

    def _feature_maps(self, pixels: Tensor) -> list[Tensor]:
        """The images' brightness and colours, and what the model's first convolutions make of them."""
        model = self._frozen.model
        images = pixels / 255
        if not self._aspect.sees_colour:
            grey = F.instance_norm(images.mean(1, keepdim=True))
            images = grey * model.std + model.mean
        brightness = images.mean(1, keepdim=True)
        maps = [torch.cat([brightness, images - brightness], 1) if self._aspect.sees_colour else brightness]
        convolutions = [layer for layer in model.network.modules() if isinstance(layer, nn.Conv2d)]
        hooks = [
            layer.register_forward_hook(lambda layer, inputs, output: maps.append(output.clone()))
            for layer in convolutions[:_LAYERS]
        ]
        with torch.no_grad():
            model(images)
        for hook in hooks:
            hook.remove()
        return maps


def _rings(height: int, width: int) -> Tensor:
    """Weights (pixels, rings) that average each ring."""
    down = torch.linspace(-1, 1, 2 * height + 1)[1::2, None]
    across = torch.linspace(-1, 1, 2 * width + 1)[1::2]
    members = F.one_hot((_RINGS * torch.hypot(down, across)).long().clamp(max=_RINGS - 1).flatten(), _RINGS)
    return members / members.sum(0).clamp(min=1)


def energy_distance(first: Tensor, second: Tensor) -> Tensor:
    """Between two samples (n, features). It is 0 on average if they have one distribution (Székely and Rizzo, 2013)."""
    return 2 * torch.cdist(first, second).mean() - F.pdist(first).mean() - F.pdist(second).mean()
