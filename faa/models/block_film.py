"""FiLM as the YOTO reference has it: a scale and a shift for each channel after each residual block's last BatchNorm.

It is attached from outside, so the networks stay ordinary ones, and at a fixed condition it folds away into them.
"""

import copy
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from faa.errors import InputError


class Modulation(NamedTuple):
    scale: Tensor  # (n or 1, channels, 1, 1)
    shift: Tensor


# Of the forward pass that is under way. Threads that share a model each have their own.
_MODULATIONS: ContextVar[dict[nn.Module, Modulation]] = ContextVar("modulations")


def _modulate(norm: nn.Module, inputs: Any, output: Tensor) -> Tensor:
    scale, shift = _MODULATIONS.get()[norm]
    return torch.addcmul(shift, output, scale)


def _film_layers(network: nn.Module) -> dict[str, nn.BatchNorm2d]:
    """Each residual block's last BatchNorm, by name. Our blocks name theirs as timm's and torchvision's ResNets do."""
    blocks = [(name, block) for name, block in network.named_modules() if name and hasattr(block, "bn2")]
    names = [f"{name}.bn3" if hasattr(block, "bn3") else f"{name}.bn2" for name, block in blocks]
    # Subclasses, such as timm's with a built-in activation, would not fold.
    return {name: norm for name in names if type(norm := network.get_submodule(name)) is nn.BatchNorm2d}


def without_affine_at_film_layers(network: nn.Module) -> nn.Module:
    """Remove the scale and shift of the BatchNorm layers whose place FiLM takes."""
    for name, norm in _film_layers(network).items():
        network.set_submodule(name, nn.BatchNorm2d(norm.num_features, affine=False))
    return network


def _hidden(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(0.1))


class _Conditioner(nn.Module):
    """An MLP of 1 → 64 → 256 with a head for each block. Its outputs start at zero."""

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.trunk = nn.Sequential(_hidden(1, 64), _hidden(64, 256))
        self.heads = nn.ModuleList()
        for count in channels:
            output = nn.Linear(2 * count, count)
            nn.init.zeros_(output.weight)
            nn.init.zeros_(output.bias)
            self.heads.append(nn.Sequential(_hidden(256, 2 * count), output))

    def forward(self, condition: Tensor) -> list[Tensor]:
        shared = self.trunk(condition.view(-1, 1))
        return [head(shared)[:, :, None, None] for head in self.heads]


class BlockFilm(nn.Module):
    """FiLM in every residual block. It starts as the identity."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        layers = _film_layers(network)
        if not layers:
            raise InputError("--preset paper puts FiLM into a ResNet's blocks, and this network has none.")
        self.layers = list(layers)
        self.scale = _Conditioner([norm.num_features for norm in layers.values()])
        self.shift = _Conditioner([norm.num_features for norm in layers.values()])
        for norm in layers.values():
            norm.register_forward_hook(_modulate)

    def modulations(self, condition: Tensor) -> list[Modulation]:
        pairs = zip(self.scale(condition), self.shift(condition), strict=True)
        return [Modulation(1 + scale, shift) for scale, shift in pairs]

    def forward(self, network: nn.Module, images: Tensor, conditions: Tensor) -> Tensor:
        """From `conditions` (k, n or 1) to logits (k, n, classes)."""
        return torch.stack([self._modulated(network, images, condition) for condition in conditions])

    def _modulated(self, network: nn.Module, images: Tensor, condition: Tensor) -> Tensor:
        token = _MODULATIONS.set(
            dict(zip(map(network.get_submodule, self.layers), self.modulations(condition), strict=True))
        )
        try:
            return network(images)
        finally:
            _MODULATIONS.reset(token)

    @torch.no_grad()
    def fold(self, network: nn.Module, condition: Tensor) -> nn.Module:
        """A copy of `network` whose BatchNorm weights and biases do what FiLM does at one condition."""
        folded = copy.deepcopy(network)
        for name, (scale, shift) in zip(self.layers, self.modulations(condition), strict=True):
            old: Any = network.get_submodule(name)
            weight, bias = (old.weight, old.bias) if old.affine else (1, 0)
            affine = {"weight": (scale.flatten() * weight), "bias": scale.flatten() * bias + shift.flatten()}
            new = nn.BatchNorm2d(old.num_features, old.eps, old.momentum, device=scale.device)
            new.load_state_dict(old.state_dict() | affine)
            folded.set_submodule(name, new)
        return folded
