"""The measurements behind the screen: what each single operation does to a fold's models."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from faa.augment.crop_names import Crop
from faa.augment.crops import CROPS
from faa.augment.kernels.draw import Fill
from faa.augment.operations import OPERATIONS, Sign
from faa.augment.policy import SYMMETRIES, Step
from faa.augment.program import Program
from faa.augment.wide import WIDE
from faa.data.images import Images
from faa.progress import Advance
from faa.search.folds import Fold, SearchContext
from faa.search.frozen_model import FrozenModel
from faa.seeds import generator

FILL: Fill = "reflect"
MAGNITUDES = (0.1, 0.2, 0.35, 0.5, 0.75, 1.0)
_CROPS: tuple[Crop, ...] = ("crop", "shrink")
# These can neither paint a feature nor, up to MILD, remove one. Beyond that, they wash parts of an image out.
MILD = 0.35
TONES = ("Contrast", "Color", "Brightness", "Sharpness", "Hue", "Warmth", "Tint", "Stain", "Gamma")
# On an image larger than a thumbnail, what these paint looks like a spot, a crack or a stain.
_PAINTING = ("Cutout", "Solarize", "Posterize", "Invert", "Equalize")
_THUMBNAIL = 48
# SamplePairing does nothing to single images. The others pay at a new site, and cost accuracy within one.
_NOT_SCREENED = (*SYMMETRIES, "SamplePairing", "Scale", "Blur", "Noise")
_SLICES_FOR_SYMMETRIES = 8  # a flip or the crop acts on most images, and may matter to one class alone
_ENOUGH_FOR_ONE_WAY = 128  # images. An operation's two ways meet different ones, so they can share a larger slice
_HARMLESS_DAMAGE = 0.3
_SIGNS: dict[int, Sign] = {1: 1, -1: -1}

Change = Callable[[Tensor], Tensor]  # of uint8 images


class Probe(NamedTuple):
    op: str  # or a crop
    magnitude: float = 0.0
    way: int = 0  # an operation's sign, or the turns of Rotate90, which may harm different classes


Ladder = dict[Probe, Change]  # one operation in one way, from the strongest magnitude down


class _Group(NamedTuple):
    size: int  # of the slice that its probes meet
    ladders: list[Ladder]
    uses_adapted_model: bool = True


class _Effect(NamedTuple):
    confidence: np.ndarray
    errors: np.ndarray
    is_harmless: bool  # to this fold, within the limits that `Evidence` sets for all folds together


def screened_operations(context: SearchContext) -> list[str]:
    names = list(WIDE) if context.target else [op for op in OPERATIONS if op not in _NOT_SCREENED]
    if _is_grey(context.images) and not context.target:
        names = [op for op in names if not OPERATIONS[op].needs_colour]
    if context.enlarged:
        names = [op for op in names if op in TONES]
    elif _has_large_images(context):
        names = [op for op in names if op not in _PAINTING]
    return [op for op in names if op not in context.settings.exclude]


def _is_grey(images: Images) -> bool:
    sample = np.asarray(images.sample(64).pixels)
    return bool((sample == sample[:, :1]).all())


def _has_large_images(context: SearchContext) -> bool:
    return context.plan.architecture.image_size > _THUMBNAIL


def _magnitudes(context: SearchContext) -> tuple[float, ...]:
    if context.enlarged:
        return 0.2, MILD
    return MAGNITUDES[1::2] if _has_large_images(context) else MAGNITUDES


def _cropped(crop: Crop, keys: tuple[int, ...], pixels: Tensor) -> Tensor:
    return CROPS[crop](pixels / 255, generator(*keys)).mul(255).round().byte()


def _stepped(probe: Probe, keys: tuple[int, ...], pixels: Tensor) -> Tensor:
    step = Step(op=probe.op, p=1, magnitude=probe.magnitude, sign=_SIGNS.get(probe.way))
    program = Program.of_steps([(step,)], FILL)
    return program.on_batch(pixels, program.draw(len(pixels), generator(*keys)))


def _groups(context: SearchContext, fold: Fold) -> Iterable[_Group]:
    size = context.settings.slice
    keys = (context.settings.seed, fold.index, 0)
    symmetries: dict[Probe, Change] = {
        Probe("FlipX"): partial(torch.flip, dims=[3]),
        Probe("FlipY"): partial(torch.flip, dims=[2]),
        **{Probe("Rotate90", way=turns): partial(torch.rot90, k=turns, dims=[2, 3]) for turns in (1, 2, 3)},
    }
    on_many = fold.size(size and _SLICES_FOR_SYMMETRIES * size)
    yield _Group(on_many, [{probe: change} for probe, change in symmetries.items()], uses_adapted_model=False)
    yield _Group(on_many, [{Probe(crop): partial(_cropped, crop, keys)} for crop in _CROPS])

    def ladder(op: str, way: int) -> Ladder:
        magnitudes = _magnitudes(context) if OPERATIONS[op].limit else (0.0,)
        probes = [Probe(op, magnitude, way) for magnitude in reversed(magnitudes)]
        return {probe: partial(_stepped, probe, keys) for probe in probes}

    operations = screened_operations(context)
    yield _Group(fold.size(size), [ladder(op, 0) for op in operations if not OPERATIONS[op].signed])
    for_one_way = fold.size(size and max(size // 2, min(size, _ENOUGH_FOR_ONE_WAY)))
    for way in _SIGNS:
        yield _Group(for_one_way, [ladder(op, way) for op in operations if OPERATIONS[op].signed])


def probed_images(context: SearchContext, fold: Fold) -> int:
    """At most."""
    return sum(group.size * len(ladder) for group in _groups(context, fold) for ladder in group.ladders)


def screen_fold(context: SearchContext, fold: Fold, advance: Advance) -> pd.DataFrame:
    """A row for each probe and image.

    `before` and `after` are the plain model's probability of the true class. `wrong_before` and `wrong_after` say
    whether the adapted model errs. Once a magnitude is harmless, its figures stand for the milder ones too.
    """
    plain_model = fold.model(context)
    adapted_model = fold.model(context, adapted=True) if fold.adapted_weights else None
    rng = np.random.default_rng([context.settings.seed, fold.index, 0])
    tables = []
    for group in _groups(context, fold):
        rows = fold.slice(context, group.size, rng)
        plain = fold.frozen(context, plain_model, rows)
        adapted = fold.frozen(context, adapted_model, rows) if adapted_model and group.uses_adapted_model else plain
        images = {
            "image": rows if context.images.copies is None else context.images.copies[rows],
            "label": context.images.labels[rows],
            "before": plain.confidence(plain.clean).cpu().numpy(),
            "wrong_before": adapted.errors(adapted.clean).cpu().numpy(),
        }
        for ladder in group.ladders:
            effect = None
            for probe, change in ladder.items():
                if not (effect and effect.is_harmless):
                    effect = _effect(change(plain.pixels), plain, adapted)
                columns = {"after": effect.confidence, "wrong_after": effect.errors}
                tables.append(pd.DataFrame(probe._asdict() | images | columns))
                advance(len(rows))
    return pd.concat(tables, ignore_index=True)


def _effect(changed: Tensor, plain: FrozenModel, adapted: FrozenModel) -> _Effect:
    view = plain.view_of(changed)
    confidence = plain.confidence(view)
    errors = adapted.errors(view if adapted is plain else adapted.view_of(changed))
    labels = plain.labels.cpu().numpy()

    def by_class(values: Tensor) -> np.ndarray:
        return np.bincount(labels, values.cpu().numpy())

    keeps_confidence = by_class(confidence) >= by_class(plain.confidence(plain.clean)) / 3
    keeps_labels = by_class(errors) <= 2 * by_class(adapted.errors(adapted.clean)) + np.bincount(labels) / 4
    is_harmless = bool(plain.damage(view[None]) < _HARMLESS_DAMAGE and (keeps_confidence & keeps_labels).all())
    return _Effect(confidence.cpu().numpy(), errors.cpu().numpy(), is_harmless)
