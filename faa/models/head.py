"""Finding a network's last layer, which turns features into logits."""

from torch import nn

Head = nn.Linear | nn.Conv2d


def heads_of(network: nn.Module, classes: int) -> dict[str, Head]:
    """Return the last layers by name. timm's networks say where theirs is, and its distilled ones have two."""
    named = network.get_classifier() if hasattr(network, "get_classifier") else network  # type: ignore[operator]
    names = {module: name for name, module in network.named_modules()}
    heads: dict[str, Head] = {}
    for part in named if isinstance(named, tuple) else (named,):
        layers = [layer for layer in part.modules() if isinstance(layer, Head) and _outputs(layer) == classes]
        if layers:
            heads[names[layers[-1]]] = layers[-1]
    return heads


def _outputs(layer: Head) -> int:
    """Return the number of outputs, even of a lazy layer."""
    return layer.out_features if isinstance(layer, nn.Linear) else layer.out_channels
