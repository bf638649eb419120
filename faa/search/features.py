"""Any network as a function from images to mid-level features."""

from collections.abc import Mapping
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from faa.devices import enough_memory
from faa.errors import InputError, RunError
from faa.models.feature_maps import as_grid
from faa.models.trained import Trained

Depth = Literal["middle", "last"]

GRID = 4  # cells on a side. Pooling further would hide which way up an image is
DENSE_GRID = 16  # where each cell has a target of its own


class _Reached(Exception):
    """Carries a layer's features out of a forward pass, whose rest is then saved."""


class Features:
    """The input of the network's middle or last layer, pooled to a grid. The middle of `small` is its third ReLU.

    Of a layer that the user has named, it is the output.
    """

    def __init__(self, model: nn.Module, example: Tensor, grid: int = GRID, depth: Depth = "middle") -> None:
        """`example` is a batch of float images on the model's device."""
        self.depth = depth
        self._model = model
        named = model.layer if isinstance(model, Trained) else None
        self._takes_output = named is not None
        try:
            with torch.no_grad(), enough_memory():
                self._layer = model.get_submodule(f"network.{named}") if named else _layer_at(depth, model, example)
                maps = self._maps(example)
        except RunError:
            raise
        except (RuntimeError, AssertionError, AttributeError, IndexError, TypeError, ValueError) as error:
            _, channels, side, _ = example.shape
            raise InputError(
                f"The network or its preprocess fails on images of {side} px with {channels} channel(s): {error}\n"
                "Pass the image_size that it takes, or a preprocess that makes its input of floats (n, C, H, W)."
            ) from error
        self.side = min(*maps.shape[2:], grid, example.shape[-1])

    def __call__(self, images: Tensor) -> Tensor:
        """Return (n, cells × channels), on the CPU."""
        grid = self._maps(images).float().cpu()
        if grid.shape[2:] != (self.side, self.side):
            grid = F.adaptive_avg_pool2d(grid, self.side)
        return grid.movedim(1, -1).flatten(1)  # our networks are channels-last, so this copies nothing

    def _maps(self, images: Tensor) -> Tensor:
        def stop(layer: nn.Module, *passing: Any) -> None:
            raise _Reached(passing[-1])

        layer = self._layer
        try:
            with (layer.register_forward_hook if self._takes_output else layer.register_forward_pre_hook)(stop):
                features = self._model(images)  # its outputs, if the network has no layer that we know
            if self._takes_output:
                raise ValueError("its forward pass doesn't call that layer")
        except _Reached as reached:
            (features,) = reached.args
        if not isinstance(features, Tensor):  # of several outputs, the first
            features = next(iter(features.values() if isinstance(features, Mapping) else features))
        return _as_maps(layer, features)


def _as_maps(layer: nn.Module, features: Tensor) -> Tensor:
    """Return (n, channels, height, width). Features with no spatial axes are one cell."""
    if isinstance(layer, nn.Conv2d):
        return features
    grid = as_grid(features, smallest=2)
    if grid is not None:
        return grid
    return features if features.ndim == 4 else features.flatten(1)[:, :, None, None]


def _layer_at(depth: Depth, model: nn.Module, example: Tensor) -> nn.Module:
    """Return the middle or the last of the convolutions, the LayerNorms and the head, in the order in which they run.

    In a transformer, a LayerNorm's input is the residual stream. A layer with a pooled input, as in
    squeeze-and-excitation, gives way to the last spatial one before it.
    """
    called = list[nn.Module]()
    is_spatial = set[nn.Module]()

    def note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        called.append(layer)
        if min(_as_maps(layer, inputs[0]).shape[2:]) > 1:
            is_spatial.add(layer)

    known = (layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.LayerNorm | nn.Linear))
    hooks = [layer.register_forward_pre_hook(note) for layer in known]
    try:
        model(example)
    finally:
        for hook in hooks:
            hook.remove()
    if depth == "last":
        return called[-1]
    layers = [layer for layer in called if not isinstance(layer, nn.Linear) or layer is called[-1]]
    first_half = layers[: len(layers) // 2 + 1]
    return ([layer for layer in first_half if layer in is_spatial] or first_half or [nn.Identity()])[-1]
