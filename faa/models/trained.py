"""A user's trained network, which a search uses frozen."""

import copy
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any

import torch
from torch import Tensor, nn

from faa.errors import InputError

_TRIES = 10


class Trained(nn.Module):
    """A copy of the network behind its preprocessing, so that the user's keeps its weights, mode and device."""

    def __init__(self, network: nn.Module, preprocess: Callable[[Tensor], Any] | None, layer: str | None) -> None:
        """Raises ValueError if it can't be used."""
        super().__init__()
        network = getattr(network, "_orig_mod", network)  # hooks don't reach into torch.compile's graph
        if isinstance(network, nn.DataParallel | nn.parallel.DistributedDataParallel):
            network = network.module
        if hasattr(network, "graph_for"):
            raise ValueError("A search can't look into a TorchScript network. Give the nn.Module that it came from.")
        layers = dict(network.named_modules())
        if not isinstance(layer, str | None):
            raise ValueError("Give layer as a module's name, as named_modules has it.")
        if layer is not None and layer not in layers:
            close = get_close_matches(layer, layers, n=3) or [name for name, _ in network.named_children()]
            raise ValueError(f"The network has no layer {layer}. Give a name such as {', '.join(close[:8])}.")
        try:
            self.network = copy.deepcopy(network).float()
        except (RuntimeError, TypeError) as error:
            raise ValueError(f"The network can't be copied: {error}") from error
        self.preprocess = copy.deepcopy(preprocess) or nn.Identity()
        self.layer = layer
        self.cpu().eval().requires_grad_(False)

    def forward(self, images: Tensor) -> Any:
        inputs = self.preprocess(images)
        network: Any = self.network
        if hasattr(getattr(network, "transform", None), "image_mean"):  # torchvision's detectors would resize and pad
            return network.backbone(torch.stack([network.transform.normalize(image) for image in inputs]))
        return network(inputs)

    def check_preprocess(self, images: Tensor, is_dense: bool) -> None:
        """Check that `preprocess` is deterministic and, for masks or boxes, doesn't crop."""
        inputs = self.preprocess(images.clone())
        if any(not torch.allclose(self.preprocess(images.clone()), inputs, equal_nan=True) for _ in range(_TRIES)):
            raise InputError("preprocess is random. Give the one that you use for testing.")
        if is_dense:
            marked = images.clone()
            edge = max(images.shape[-1] // 50, 1)
            marked[..., :edge, :edge] = (marked[..., :edge, :edge] + 0.5) % 1
            if torch.equal(self.preprocess(marked), inputs):
                raise InputError("preprocess crops the images, so masks and boxes wouldn't fit. Take the crop out.")
