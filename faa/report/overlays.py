"""Masks and boxes, drawn over their images."""

import numpy as np
import torch
import torch.nn.functional as F
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import ImageDraw
from torch import Tensor

from faa.data.images import to_pillow
from faa.data.targets import Boxes, Masks, Targets
from faa.report.text import printable

_COLOURS = np.round(255 * np.r_[colormaps["tab10"](range(10)), colormaps["Set3"](range(12))][:, :3]).astype(np.uint8)
_OPACITY = 0.15  # within an outline, where changes of colour must stay visible


def with_overlays(pixels: Tensor, targets: Targets | None) -> Tensor:
    """Draw masks or boxes over uint8 images (n, C, side, side)."""
    coloured = pixels.expand(-1, 3, -1, -1)
    if isinstance(targets, Masks):
        colours = torch.from_numpy(_colours(targets.values)).movedim(3, 1)
        ids = torch.from_numpy(targets.values)[:, None].float()
        is_edge = F.max_pool2d(-ids, 3, 1, 1) != -ids  # only the higher id draws it, so a background has none
        return coloured.float().lerp(colours.float(), torch.where(is_edge, 1, _OPACITY * (ids > 0))).round().byte()
    if isinstance(targets, Boxes):
        return torch.stack([_with_boxes(image, boxes) for image, boxes in zip(coloured, targets.values, strict=True)])
    return pixels


def add_legend(figure: Figure, targets: Targets) -> None:
    """Name the classes' colours, as far as those differ. The first class has no outline."""
    names = targets.classes[1 : len(_COLOURS)]
    patches = [Patch(color=colour / 255) for colour in _COLOURS[1 : 1 + len(names)]]
    legend = figure.legend(patches, list(map(printable, names)), loc="outside upper center", ncols=8, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)


def _with_boxes(image: Tensor, boxes: np.ndarray) -> Tensor:
    side = image.shape[-1]
    picture = to_pillow(image.numpy()).copy()
    for *corners, label in boxes[(boxes[:, 2:4] > boxes[:, :2]).all(1)]:
        colour = tuple(_colours(np.array(label, int)).tolist())
        ImageDraw.Draw(picture).rectangle([side * corner for corner in corners], outline=colour, width=side // 160 + 1)
    return torch.tensor(np.asarray(picture)).movedim(2, 0)


def _colours(classes: np.ndarray) -> np.ndarray:
    return _COLOURS[classes % len(_COLOURS)]
