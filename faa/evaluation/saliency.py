"""HiResCAM saliency: features times their gradient, at the last spatial layer (Draelos and Carin, 2020)."""

from collections import deque
from typing import Any

import torch
from torch import Tensor, nn

from faa.augment.views import VIEWS
from faa.models.classifier import Classifier
from faa.models.feature_maps import as_grid

_SMALLEST_GRID = 6
_CANDIDATES = 16  # layers. A transformer's answer doesn't depend on the patches of its last few
_BATCH = 8


def saliency(model: Classifier, images: Tensor, predicted: Tensor, labels: Tensor, beta: float) -> list[Tensor]:
    """For each float image, a grid from 0 to 1 of what speaks for the predicted class and against its label."""
    batches = zip(*(values.to(model.mean.device).split(_BATCH) for values in (images, predicted, labels)), strict=True)
    return [grid for batch in batches for grid in _over_views(model, beta, *batch).cpu()] if len(images) else []


def _over_views(model: Classifier, beta: float, images: Tensor, predicted: Tensor, labels: Tensor) -> Tensor:
    """Average over a flip, which cancels the off-centre grid of a strided network."""
    views = [VIEWS[view] for view in model.views[:2] if view not in ("Rotate90", "Rotate270")]
    heatmap = (
        torch.stack([view(_of_batch(model, beta, view(images), predicted, labels)) for view in views]).sum(0).relu()
    )
    return heatmap / heatmap.amax((1, 2), keepdim=True).clamp(min=1e-12)


@torch.enable_grad()
def _of_batch(model: Classifier, beta: float, images: Tensor, predicted: Tensor, labels: Tensor) -> Tensor:
    images = images.clone().requires_grad_()
    outputs = deque[Tensor](maxlen=_CANDIDATES)

    def keep(layer: nn.Module, inputs: Any, output: Any) -> None:
        is_map = isinstance(output, Tensor) and output.requires_grad and output.shape[:1] == images.shape[:1]
        if is_map and as_grid(output, _SMALLEST_GRID) is not None and not (outputs and outputs[0] is output):
            outputs.appendleft(output)

    hooks = [layer.register_forward_hook(keep) for layer in model.network.modules()]
    try:
        logits = model.raw_logits(images, [beta], ["Original"])[0]
    finally:
        for hook in hooks:
            hook.remove()
    lead = (logits.gather(1, predicted[:, None]) - logits.gather(1, labels[:, None])).sum()
    for features in (*outputs, images) if lead.requires_grad else ():
        (gradient,) = torch.autograd.grad(lead, features, retain_graph=True, allow_unused=True)
        grid = None if gradient is None else as_grid(features.detach() * gradient, _SMALLEST_GRID)
        if grid is not None and grid.any():
            return grid.sum(1)
    return torch.zeros(len(images), 1, 1)
