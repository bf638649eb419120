"""What each symmetry, crop and operation alone does to the refitted head of one fold."""

from typing import NamedTuple, Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from faa.augment.crop_names import TrainingCrop
from faa.augment.crops import CROPS
from faa.augment.operations import OPERATIONS
from faa.augment.policy import Step
from faa.augment.views import VIEWS, View
from faa.models.classifier import save_tensors
from faa.parallel.units import Report
from faa.search.context import SearchContext
from faa.search.features import Features
from faa.search.folds import Fold, evenly
from faa.search.frozen import Frozen, augmented
from faa.search.map import Stage
from faa.search.refit import HELD_OUT_IMAGES, Refit
from faa.search.space import default_space
from faa.seeds import generator

_MAGNITUDES = (0.25, 0.5, 0.75, 1.0)
_MAGNITUDES_IF_PRETRAINED = (0.5, 1.0)  # these probes decide nothing, and four would take half of such a search
PROBED_VIEWS: tuple[View, ...] = ("Original", "FlipX", "FlipY", "Rotate90")
PROBED_CROPS: tuple[TrainingCrop, ...] = ("shift", "resized-crop", "short-crop", "shrink")
_SLICES_FOR_SYMMETRIES = 4  # a wrong flip mislabels half of all images, so it is worth a better head


class FoldProbes(NamedTuple):
    rows: Tensor  # (n,): the held-out images
    predictions: Tensor  # (views, n, classes), of a head that has learned from that view alone
    view_r2: Tensor  # (views,)
    tolerance: Tensor  # ()
    crop_gains: Tensor  # (crops,)
    step_gains: Tensor  # (steps,)

    @classmethod
    def read(cls, content: bytes) -> Self:
        return cls(**safetensors.torch.load(content))


def probed_steps(context: SearchContext) -> list[Step]:
    magnitudes = _MAGNITUDES_IF_PRETRAINED if context.is_pretrained else _MAGNITUDES
    return [
        Step(op=op, p=1, magnitude=magnitude)
        for op in default_space(context.images, context.settings).operations
        for magnitude in (magnitudes if OPERATIONS[op].limit else (0,))
    ]


def probed_images(context: SearchContext, fold: Fold) -> int:
    """The images that `probe_fold` passes through the model."""
    slices = len(PROBED_VIEWS) * _SLICES_FOR_SYMMETRIES + len(PROBED_CROPS) + len(probed_steps(context))
    return slices * fold.slice_size(context)


def probe_fold(context: SearchContext, fold: Fold, report: Report) -> bytes:
    settings = context.settings
    architecture = context.plan.architecture
    keys = (settings.seed, fold.index, 0)
    rng = np.random.default_rng(keys)
    features = Features(fold.model(context), architecture.image_size)
    rows = evenly(context, fold.d_a, HELD_OUT_IMAGES, rng)
    held_out = Frozen(features, context, rows)

    def refit_on(size: int | None) -> Refit:
        return Refit(Frozen(features, context, evenly(context, fold.d_m, size, rng)), held_out, architecture.classes)

    large = refit_on(context.slice and _SLICES_FOR_SYMMETRIES * context.slice)
    predictions = [large.refitted(VIEWS[view](large.train.pixels)) for view in PROBED_VIEWS]
    report(len(PROBED_VIEWS) * _SLICES_FOR_SYMMETRIES * fold.slice_size(context))

    refit = refit_on(context.slice)
    pixels = refit.train.pixels

    def gain(changed: Tensor) -> float:
        report(fold.slice_size(context))
        return refit.gain(changed)

    cropped = (CROPS[crop](pixels / 255, generator(*keys)).mul(255).round().byte() for crop in PROBED_CROPS)
    stepped = (augmented(pixels, (step,), settings.method.fill, generator(*keys)) for step in probed_steps(context))
    probes = FoldProbes(
        rows=torch.from_numpy(rows),
        predictions=torch.stack(predictions),
        view_r2=torch.tensor([large.r2(each) for each in predictions]),
        tolerance=torch.tensor(float(refit.tolerance)),
        crop_gains=torch.tensor([gain(each) for each in cropped]),
        step_gains=torch.tensor([gain(each) for each in stepped]),
    )
    return save_tensors(probes._asdict())


PROBING = Stage("Measuring each operation", "probes", probe_fold, probed_images, FoldProbes.read)
