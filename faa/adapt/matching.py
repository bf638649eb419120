"""Density matching for a new domain: which steps make training images look like the target's, to a fold model?

Form and colour are matched in turn. Together, a difference in colour drowns one in scale, and TPE, which models each
dimension on its own, gets lost.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from faa.augment.operations import OPERATIONS
from faa.augment.policy import Step, SubPolicy
from faa.augment.program import Program
from faa.data.images import Images
from faa.models.classifier import Classifier
from faa.search.context import SearchContext
from faa.search.features import Features
from faa.search.folds import Fold, evenly
from faa.search.frozen import augmented
from faa.search.objectives import Score
from faa.search.space import Candidate
from faa.search.tpe import Dimension, Uniform
from faa.seeds import generator

_IMAGES = 64  # of D_A, in a trial
_LAYERS = 2  # deeper ones would match the classes' shares too
_RINGS = 4
_COST_OF_CHANGE = 0.05  # for a magnitude of 1, so that steps which do nothing for the match stay out


class Aspect(NamedTuple):
    name: str
    operations: tuple[str, ...]
    sees_colour: bool


FORM = Aspect("form", ("Scale", "Sharpness", "Blur", "Noise"), sees_colour=False)
COLOUR = Aspect("colour", ("Color", "Warmth", "Tint", "Contrast", "Brightness"), sees_colour=True)


@dataclass(frozen=True)
class MatchingSpace:
    """A search space of all `operations` in a row, each with a probability and a signed level."""

    operations: tuple[str, ...]

    def dimensions(self) -> list[Dimension]:
        return [Uniform(0.8, 1), Uniform(-1, 1)] * len(self.operations)

    def candidate(self, point: Sequence[float]) -> Candidate:
        return (tuple(map(_step, self.operations, point[::2], point[1::2], strict=True)),)


def _step(op: str, p: float, level: float) -> Step:
    """Build a step. Small magnitudes get more of the range, since most operations are hardly needed."""
    if not OPERATIONS[op].signed:
        return Step(op=op, p=p, magnitude=max(level, 0) ** 1.5)
    return Step(op=op, p=p, magnitude=abs(level) ** 1.5, sign=1 if level >= 0 else -1)


def density_matching(
    aspect: Aspect,
    target: Images,
    before: Sequence[SubPolicy],
    context: SearchContext,
    fold: Fold,
    rng: np.random.Generator,
) -> Score:
    """Score a candidate by how unlike the target's it leaves images of D_A. Each gets one of `before` first."""
    settings = context.settings
    fill = settings.method.fill
    pixels, _ = context.images[evenly(context, fold.d_a, _IMAGES, rng)].uint8_tensors(context.device)
    distance = _Distance(fold.model(context), pixels, target.uint8_tensors(context.device)[0], aspect)
    earlier = Program.from_steps(before, fill)
    pixels = earlier.on_batch(pixels, earlier.draw(len(pixels), generator(settings.seed, fold.index)))

    def score(candidate: Candidate, draws: torch.Generator) -> float:
        (steps,) = candidate
        # All candidates get the same draws. A step that missed a few more images would otherwise seem far worse.
        matched = augmented(pixels, steps, fill, generator(settings.seed, fold.index, 1))
        return distance(matched) + _COST_OF_CHANGE * sum(step.p * step.magnitude for step in steps)

    return score


class _Distance:
    """The energy distance from images to the target's, in a model's first layers."""

    def __init__(self, model: Classifier, source: Tensor, target: Tensor, aspect: Aspect) -> None:
        self._model = model
        self._first_half = Features(model, source[:2] / 255)
        self._aspect = aspect
        # Each channel's mean and deviation, as BatchNorm would have them
        self._moments = [torch.std_mean(maps, (0, 2, 3), keepdim=True) for maps in self._feature_maps(source)]
        self._target = self._features(target)
        self._unit = F.pdist(torch.cat([self._features(source), self._target])).mean().clamp(min=1e-6)

    def __call__(self, pixels: Tensor) -> float:
        return float(energy_distance(self._features(pixels), self._target) / self._unit)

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
        model = self._model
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
            self._first_half(images)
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
