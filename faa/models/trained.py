"""A user's trained network, which a search uses frozen."""

import copy
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any

from torch import Tensor, nn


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
        return self.network(self.preprocess(images))
