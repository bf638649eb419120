"""A search's messages."""

import math
from collections.abc import Sequence

from faa.augment.crop_names import Crop, TrainingCrop
from faa.report.strength import CROP_DESCRIPTIONS
from faa.search.context import SearchContext
from faa.search.evidence import LEAST_R2_KEPT, Evidence
from faa.search.settings import AlgorithmSettings


def announcement(context: SearchContext) -> str:
    settings = context.settings
    network = context.plan.architecture.model
    models = f"models of {context.plan.recipe.epochs} epoch(s)"
    if context.is_pretrained:
        models = f"the pretrained {network}" if isinstance(network, str) else "your network"
    trials = "as many trials as fit" if settings.time_budget else f"{settings.trials} trials"
    return (
        f"Searching on {context.device}: {settings.folds} fold(s) with {models}, and on each {settings.rounds} "
        f"round(s) of {trials}. Images in a trial: {f'up to {context.slice}' if context.slice else 'all'}."
    )


def findings(evidence: Evidence, context: SearchContext, classes: Sequence[str], crop: TrainingCrop) -> list[str]:
    """Describe the symmetries and the crop that were found. `crop` is the training's default."""
    settings = context.settings
    opening = f"At {evidence.image_size} px, a linear head on the frozen features"
    if evidence.classes_held_out < 2:
        return [
            "Only one class has two different images or groups, so no operation can be judged on held-out images.",
            "The policy has no sub-policies. Add images to the other classes.",
        ]
    if not evidence.beats_chance:
        remedy = "More or larger images" if context.is_pretrained else "--pretrained, more --epochs or more images"
        return [
            f"{opening} is not clearly better than chance on held-out images, so no operation can be judged.",
            f"The policy has no sub-policies. {remedy} may help, and --always adds flips that you know are safe.",
        ]
    return [
        f"{opening} has an R² of {evidence.r2:.0f}% on held-out images, clearly above chance.",
        *(_symmetry(op, evidence, settings, classes) for op in evidence.symmetries if op not in settings.exclude),
        *([_crop(evidence.crop(crop), crop, evidence)] if evidence.crop_gains else ()),
    ]


def _symmetry(op: str, evidence: Evidence, settings: AlgorithmSettings, classes: Sequence[str]) -> str:
    symmetry = evidence.symmetries[op]
    kept = f"learning from such images alone gives {math.floor(100 * symmetry.r2_kept)}% of that R²"
    if op in settings.always:
        return f"{op} for all classes, as --always asks: {kept}."
    if op in evidence.always(settings):
        return f"{op} for all classes: {kept}."
    if symmetry.r2_kept < LEAST_R2_KEPT:
        return f"No {op}: {kept}, and {LEAST_R2_KEPT:.0%} is needed. If you know better, pass --always {op}."
    if symmetry.swapped:
        first, second = (classes[label] for label in symmetry.swapped)
        return f"No {op}: it makes {first} and {second} look like each other."
    return f"No {op}: a half turn would make the one flip that is allowed into the other."


def _crop(chosen: Crop, default: TrainingCrop, evidence: Evidence) -> str:
    gain = f"{evidence.crop_gains[default]:+.1f}"
    if chosen == "crop":
        return f"Crop: the training's default, here {CROP_DESCRIPTIONS[default]}. Its refit gain is {gain}."
    return f"Crop: {CROP_DESCRIPTIONS[chosen]}. The training's default has a refit gain of {gain}."


def gains_table(evidence: Evidence) -> list[str]:
    """Return the lines of a table with a row for each operation."""
    magnitudes = sorted(set(evidence.gains.magnitude) - {0})
    lines = [
        f"Refit gain at p = 1, in points of R², over {evidence.gains.fold.nunique()} fold(s). "
        f"* marks a loss of more than the {evidence.tolerance:.1f} that is tolerated.",
        f"  {'Magnitude':<12}" + "".join(f"{magnitude:>8}{'':7}" for magnitude in magnitudes),
    ]
    for op, gains in evidence.gains.groupby("op", sort=False):
        cells = []
        for _, over_folds in gains.groupby("magnitude").gain:
            spread = f" ± {over_folds.std():.1f}" if len(over_folds) > 1 else ""
            mark = "*" if over_folds.mean() < -evidence.tolerance else ""
            cells.append(f"{over_folds.mean():+8.1f}{spread + mark:7}")
        lines.append(f"  {op:<12}{''.join(cells)}{' (no magnitude)' if len(cells) == 1 else ''}")
    return [line.rstrip() for line in lines]
