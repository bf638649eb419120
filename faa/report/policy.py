"""What a policy uses, and what it does to the user's images."""

import numpy as np
import torch
from matplotlib.figure import Figure

from faa.adapt.differences import matching_sub_policies
from faa.augment.baselines import Augmentation, resolve
from faa.augment.crop_names import TrainingCrop
from faa.augment.crops import CROPS
from faa.augment.policy import Policy
from faa.augment.program import UNKNOWN
from faa.data.decode.close_ups import close_ups
from faa.data.findings import listed
from faa.data.images import Images
from faa.data.loading import Data
from faa.data.split.sampling import even_subset
from faa.data.targets import Boxes
from faa.report.overlays import add_legend, with_overlays
from faa.report.pictures import THUMBNAIL
from faa.seeds import generator

_ROWS = 8
_VERSIONS = 9
_VERSIONS_OF_PHOTOS = 3
_PHOTO_SIDE = 320


def describe_limits(policy: Policy) -> list[str]:
    lines = []
    for op in policy.common_limits():
        limited = {name: limits[op] for name, limits in policy.classes.items() if op in limits}
        without = [name for name, limit in limited.items() if not limit]
        milder = [name for name, limit in limited.items() if limit]
        parts = [f"{words} for {listed(names)}" for words, names in (("none", without), ("less", milder)) if names]
        lines.append(f"{op}: {'; '.join(parts)}.")
    return lines


def before_and_after(
    augmentation: Augmentation, data: Data, seed: int, largest: int = _PHOTO_SIDE, crop: TrainingCrop = "none"
) -> tuple[list[str], torch.Tensor]:
    """The classes of a few training images, and (images, 1 + versions, C, H, W): each as it is, and then augmented."""
    images = data.train[even_subset(data.train.labels, _ROWS, np.random.default_rng(seed))]
    targets = images.targets
    is_dense = bool(targets and targets.is_dense)
    before, _ = close_ups(images, data.decoding, 0 if is_dense else largest).uint8_tensors(torch.device("cpu"))
    rng = generator(seed)
    program = augmentation.for_classes(data.classes).program
    program = program.for_targets(isinstance(targets, Boxes)) if is_dense else program

    def version() -> torch.Tensor:
        uniforms = program.draw(len(before), rng)
        moved = targets and targets.moved(program.geometries(uniforms, *before.shape[2:]))
        return with_overlays(program.on_batch(before, uniforms, UNKNOWN if targets else images.labels), moved)

    after = [version() for _ in range(_VERSIONS if before.shape[-1] <= THUMBNAIL else _VERSIONS_OF_PHOTOS)]
    cropped = [CROPS[crop](each / 255, rng) for each in after]
    labels = ["" if targets else data.classes[label] for label in images.labels]
    return labels, torch.stack([with_overlays(before, targets) / 255, *cropped], 1)


def beside_the_target(augmentation: Augmentation, data: Data, target: Images) -> dict[str, torch.Tensor]:
    """Training images, the same after the policy's matching steps, and target images, each (n, C, H, W)."""
    assert augmentation.policy
    policy = augmentation.policy
    matching = policy.model_copy(update={"always": (), "sub_policies": matching_sub_policies(policy)})
    _, versions = before_and_after(resolve(matching), data, seed=0, largest=0)
    shown, _ = target[:: max(len(target) // _ROWS, 1)][:_ROWS].tensors(torch.device("cpu"))
    return {"Training images": versions[:, 0], "Matched": versions[:, 1], "Again": versions[:, 2], "Target": shown}


def policy_plot(augmentation: Augmentation, data: Data, seed: int) -> Figure:
    """A row for each of a few training images, before and after, above each operation's frequency and magnitude."""
    labels, rows = before_and_after(augmentation, data, seed)
    uses = augmentation.program.uses()
    columns = rows.shape[1]
    heights = [11.5 * len(rows) / (columns + 0.1), 1 + 0.2 * len(uses)]  # inches
    figure = Figure(figsize=(13, sum(heights) + 0.4), layout="constrained")
    grid = figure.add_gridspec(2, 1, height_ratios=heights)
    pictures = figure.add_subfigure(grid[0]).subplots()
    often, hard = figure.add_subfigure(grid[1]).subplots(1, 2)

    interpolation = "nearest" if rows.shape[-1] <= THUMBNAIL else "antialiased"
    for row, versions in enumerate(rows):
        for column, image in enumerate(versions):
            left = column + 0.1 * (column > 0)
            pixels = image.expand(3, -1, -1).permute(1, 2, 0).numpy()
            pictures.imshow(pixels, extent=(left, left + 0.96, row + 0.96, row), interpolation=interpolation)
    if (targets := data.train.targets) and targets.is_dense:
        add_legend(figure, targets)
    pictures.set(xlim=(0, columns + 0.1), ylim=(len(rows), 0), frame_on=False)
    pictures.set_xticks([0.47, 0.6 + columns / 2], ["Before", "After"])
    pictures.set_yticks(np.arange(len(rows)) + 0.47, labels, parse_math=False)
    pictures.tick_params(length=0, labeltop=True, labelbottom=False)

    often.barh([use.op for use in uses], [100 * use.rate for use in uses])
    often.set(xlabel="Uses per 100 images", title="Frequency")
    hard.barh(range(len(uses)), [use.largest or 0 for use in uses], color="lightgrey")
    hard.barh(range(len(uses)), [use.mean or 0 for use in uses], color="C1")
    hard.set(xlabel="Mean and largest", title="Magnitude", yticks=[])
    hard.set_xlim(0, max([1, *(use.largest or 0 for use in uses)]))
    for axes in (often, hard):
        axes.set_ylim(max(len(uses), 1) - 0.5, -0.5)
        axes.set_visible(bool(uses))
    return figure
