"""FiLM at a network's last layer: a scale for each feature that goes in, and a shift for each logit that comes out.

Any network has such a layer, and all that comes before it is computed once for any number of conditions.
"""

import copy
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn

from faa.errors import InputError
from faa.models.head import Head, heads_of

_HIDDEN = 64
_RIDGE = 0.01
# Scale and shift, (k, n or 1, channels), of the forward pass that is under way. Threads each have their own.
_MODULATIONS: ContextVar[dict[nn.Module, tuple[Tensor, Tensor]]] = ContextVar("modulations")


def _aligned(values: Tensor, head: nn.Module, like: Tensor) -> Tensor:
    """Reshape `values` to broadcast over any positions or tokens that the batch `like` still has."""
    ones = (1,) * (like.ndim - 2)
    return values.unflatten(-1, (*ones, -1) if isinstance(head, nn.Linear) else (-1, *ones))


def _scale_features(head: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """Scale the head's input at each of k conditions, which makes a batch of k × n."""
    (features,) = inputs
    scale, _ = _MODULATIONS.get()[head]
    return (features * _aligned(scale, head, features)).flatten(0, 1)


def _shift_logits(head: nn.Module, inputs: Any, logits: Tensor) -> Tensor:
    _, shift = _MODULATIONS.get()[head]
    return (logits.unflatten(0, (len(shift), -1)) + _aligned(shift, head, logits)).flatten(0, 1)


def _conditioner(head: Head) -> nn.Module:
    classes, features = head.weight.shape[:2]
    output = nn.Linear(_HIDDEN, features + classes)
    nn.init.zeros_(output.weight)
    nn.init.zeros_(output.bias)
    return nn.Sequential(nn.Linear(1, _HIDDEN), nn.ReLU(), output)


class HeadFilm(nn.Module):
    """FiLM around the last layer. It starts as the identity, unless `start_at` is called."""

    def __init__(self, network: nn.Module, classes: int) -> None:
        super().__init__()
        heads = heads_of(network, classes)
        if not heads:
            raise InputError(f"--yoto needs a network that ends in a Linear or Conv2d layer with {classes} outputs.")
        if any(nn.parameter.is_lazy(head.weight) for head in heads.values()):
            raise InputError("--yoto needs the size of the network's last layer, so that can't be a lazy one.")
        self.classes = classes
        self.layers = list(heads)
        self.conditioners = nn.ModuleList(map(_conditioner, heads.values()))
        for head in heads.values():
            head.register_forward_pre_hook(_scale_features)
            head.register_forward_hook(_shift_logits)

    @torch.no_grad()
    def start_at(self, conditions: Tensor, shifts: Tensor) -> None:
        """Fit the logits' shifts (k, classes) at `conditions` (k,), so that β works from the first step."""
        conditioner: Any
        for conditioner in self.conditioners:
            output = conditioner[-1]
            hidden = conditioner[:-1](conditions[:, None].to(output.weight)).cpu().double()
            output.bias[-self.classes :] = shifts.mean(0)
            gram = hidden.T @ hidden + _RIDGE * torch.eye(_HIDDEN)
            output.weight[-self.classes :] = torch.linalg.solve(gram, hidden.T @ (shifts - shifts.mean(0)).double()).T

    def modulations(self, conditions: Tensor) -> list[tuple[Tensor, Tensor]]:
        outputs = [conditioner(conditions[..., None]).float() for conditioner in self.conditioners]
        return [(1 + output[..., : -self.classes], output[..., -self.classes :]) for output in outputs]

    def forward(self, network: nn.Module, images: Tensor, conditions: Tensor) -> Tensor:
        """From `conditions` (k, n or 1) to logits (k, n, classes)."""
        heads = map(network.get_submodule, self.layers)
        token = _MODULATIONS.set(dict(zip(heads, self.modulations(conditions), strict=True)))
        try:
            logits = network(images)
        finally:
            _MODULATIONS.reset(token)
        if len(logits) != len(conditions) * len(images):
            raise InputError(
                f"--yoto acts on the network's last layer with {self.classes} outputs, {self.layers[-1]}, but the "
                "logits don't come from calling that. Define the layer that gives them last."
            )
        return logits.unflatten(0, (len(conditions), -1))

    @torch.no_grad()
    def fold(self, network: nn.Module, condition: Tensor) -> nn.Module:
        """A copy of `network` whose last layer does what FiLM does at one condition."""
        folded = copy.deepcopy(network)
        for name, (scale, shift) in zip(self.layers, self.modulations(condition), strict=True):
            head: Any = folded.get_submodule(name)
            head.weight.movedim(1, -1).mul_(scale.flatten())
            head.bias = nn.Parameter(shift.flatten() + (0 if head.bias is None else head.bias))
            _remove(head._forward_pre_hooks, _scale_features)
            _remove(head._forward_hooks, _shift_logits)
        return folded


def _remove(hooks: dict[int, Any], hook: Any) -> None:
    """Remove a hook from a copied module. Its handle would remove it from the original."""
    del hooks[next(key for key, registered in hooks.items() if registered is hook)]
