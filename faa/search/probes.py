"""What each symmetry, crop and operation alone does to the refitted head of one fold."""

from typing import NamedTuple, Self

import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor

from faa.augment.crop_names import TrainingCrop
from faa.augment.operations import OPERATIONS
from faa.augment.policy import Step
from faa.augment.views import View
from faa.models.classifier import save_tensors
from faa.parallel.units import Report
from faa.search.context import SearchContext
from faa.search.folds import Fold, evenly
from faa.search.frozen import Examples, Frozen
from faa.search.map import Stage
from faa.search.refit import Refit
from faa.search.space import default_space
from faa.seeds import generator

_MAGNITUDES = (0.25, 0.5, 0.75, 1.0)
PROBED_VIEWS: tuple[View, ...] = ("Original", "FlipX", "FlipY", "Rotate90")
_SLICES_FOR_SYMMETRIES = 4  # a wrong flip mislabels half of all images, so it is worth a better head


class FoldProbes(NamedTuple):
    rows: Tensor  # (n,): the held-out images, each once for every class that it shows
    labels: Tensor  # (n,): those classes
    predictions: Tensor  # (views, n, classes), of a head that has learned from that view alone
    view_r2: Tensor  # (views,)
    tolerance: Tensor  # ()
    crop_gains: Tensor  # (crops,)
    step_gains: Tensor  # (steps,)

    @classmethod
    def read(cls, content: bytes) -> Self:
        return cls(**safetensors.torch.load(content))


def probed_steps(context: SearchContext, fold: Fold) -> list[Step]:
    """Return the steps whose gains are shown. A pretrained network gets fewer, since they decide nothing."""
    if context.is_pretrained and fold.index:
        return []
    magnitudes = _MAGNITUDES[1::2] if context.is_pretrained else _MAGNITUDES
    return [
        Step(op=op, p=1, magnitude=magnitude)
        for op in default_space(context.images, context.settings).operations
        for magnitude in (magnitudes if OPERATIONS[op].limit else (0,))
    ]


def probed_crops(context: SearchContext) -> tuple[TrainingCrop, ...]:
    """Return the crops of `faa train`, which takes no masks or boxes."""
    return () if context.is_dense else ("shift", "resized-crop", "short-crop", "shrink")


def probed_images(context: SearchContext, fold: Fold) -> int:
    """The images that `probe_fold` passes through the model."""
    slices = len(PROBED_VIEWS) * _SLICES_FOR_SYMMETRIES
    slices += len(probed_crops(context)) + len(probed_steps(context, fold))
    return slices * fold.slice_size(context)


def probe_fold(context: SearchContext, fold: Fold, report: Report) -> bytes:
    keys = (context.settings.seed, fold.index, 0)
    rng = np.random.default_rng(keys)
    features = fold.features(context)
    rows = evenly(context, fold.d_a, context.held_out, rng)
    held_out = Frozen(features, context, rows)

    def refit_on(size: int | None) -> Refit:
        return Refit(Frozen(features, context, evenly(context, fold.d_m, size, rng)), held_out)

    large = refit_on(context.slice and _SLICES_FOR_SYMMETRIES * context.slice)
    predictions = [large.refitted(large.train.examples(view)) for view in PROBED_VIEWS]
    shown = (held_out.examples().targets - large.mean_target).clamp(min=0)
    indices, labels, by_class = _by_class(torch.stack(predictions), shown, len(rows))
    report(len(PROBED_VIEWS) * _SLICES_FOR_SYMMETRIES * fold.slice_size(context))

    refit = refit_on(context.slice)

    def gain(examples: Examples) -> float:
        report(fold.slice_size(context))
        return refit.gain(examples)

    cropped = (refit.train.cropped(crop, generator(*keys)) for crop in probed_crops(context))
    stepped = (refit.train.augmented((step,), generator(*keys)) for step in probed_steps(context, fold))
    probes = FoldProbes(
        rows=torch.from_numpy(rows)[indices],
        labels=labels,
        predictions=by_class,
        view_r2=torch.tensor([large.r2(each) for each in predictions]),
        tolerance=torch.tensor(float(refit.tolerance)),
        crop_gains=torch.tensor([gain(each) for each in cropped]),
        step_gains=torch.tensor([gain(each) for each in stepped]),
    )
    return save_tensors(probes._asdict())


def _by_class(predictions: Tensor, shown: Tensor, images: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return each pair of an image and a class that it shows, and the mean prediction where it shows that.

    `predictions` are (views, rows, classes), and `shown` (rows, classes) says how much of a class each row has. An
    image's cells are no independent evidence, but these means are, from image to image.
    """
    weights = shown.unflatten(0, (images, -1)).mT  # (images, classes, cells)
    indices, labels = weights.sum(2).nonzero().T
    weights = F.normalize(weights[indices, labels], p=1)
    by_image = predictions.unflatten(1, (images, -1))
    means = [each @ by_image[:, index] for each, index in zip(weights, indices, strict=True)]
    return indices, labels, torch.stack(means, 1) if means else predictions[:, :0]


PROBING = Stage("Measuring each operation", "probes", probe_fold, probed_images, FoldProbes.read)
