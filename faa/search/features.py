"""Any classifier as a function from images to mid-level features."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from faa.models.classifier import Classifier
from faa.models.feature_maps import as_grid
from faa.models.head import heads_of

_GRID = 4  # cells on a side. Pooling further would hide which way up an image is


class _Reached(Exception):
    """Carries a layer's input out of a forward pass, whose rest is then saved."""


class Features:
    """The input of the network's middle layer, pooled to a coarse grid. For `small`, that is its third ReLU."""

    def __init__(self, model: Classifier, image_size: int) -> None:
        self._model = model
        self._layer = _middle_layer(model, image_size)

    def __call__(self, images: Tensor) -> Tensor:
        """Return (n, features), on the CPU."""
        maps = self._input_of_layer(images).float().cpu()
        grid = maps if isinstance(self._layer, nn.Conv2d) else as_grid(maps, smallest=2)
        if grid is None:
            return maps.flatten(1)
        if grid.shape[-1] > _GRID:
            grid = F.adaptive_avg_pool2d(grid, _GRID)
        return grid.movedim(1, -1).flatten(1)  # our networks are channels-last, so this copies nothing

    def _input_of_layer(self, images: Tensor) -> Tensor:
        def stop(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            raise _Reached(inputs[0])

        try:
            with self._layer.register_forward_pre_hook(stop):
                return self._model(images)  # the logits, if the network has no layer that we know
        except _Reached as reached:
            return reached.args[0]


def _middle_layer(model: Classifier, image_size: int) -> nn.Module:
    """Among the convolutions, LayerNorms and the head, in the order in which they run.

    In a transformer, a LayerNorm's input is the residual stream.
    """
    heads = heads_of(model.network, model.classes).values()
    layers = [
        layer for layer in model.network.modules() if isinstance(layer, nn.Conv2d | nn.LayerNorm) or layer in heads
    ]
    called: list[Any] = []
    hooks = [layer.register_forward_pre_hook(lambda layer, inputs: called.append(layer)) for layer in layers]
    with torch.no_grad():
        model(model.mean.expand(2, -1, image_size, image_size))
    for hook in hooks:
        hook.remove()
    return called[len(called) // 2] if called else nn.Identity()
